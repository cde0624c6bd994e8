// Package awstest stands in for S3, Secrets Manager and STS. It checks each
// signature with code of its own, written from the specification.
package awstest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// The access keys that the server knows: the gateway's own, and the key of any assumed role.
const (
	OwnKey  = "OWN"
	RoleKey = "ROLE"
)

// Unavailable is a value for Server.Contents that makes the requests for its entry fail with 503.
const Unavailable = "down"

// Server holds objects and secrets.
type Server struct {
	url string
	// Contents maps an s3:// URL or a secret's ARN to its content, and a role's ARN to "" if it may be assumed.
	Contents sync.Map
}

// Start returns a running server.
func Start(tb testing.TB) *Server {
	tb.Helper()
	s := new(Server)
	server := httptest.NewServer(s)
	tb.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// Env returns the variables that point an SDK at the server.
func (s *Server) Env() []string {
	return []string{"AWS_ENDPOINT_URL=" + s.url, "AWS_REGION=eu-west-1", "AWS_ACCESS_KEY_ID=" + OwnKey, "AWS_SECRET_ACCESS_KEY=secret-of-" + OwnKey}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	signer := Signer(r, string(body))
	name := map[string]string{
		OwnKey + " eu-west-1 s3":             "s3:/" + r.URL.Path,
		OwnKey + " eu-west-1 secretsmanager": gjson.GetBytes(body, "SecretId").Str,
		OwnKey + " eu-west-1 sts":            form.Get("RoleArn"),
	}[signer]
	content, found := s.Contents.Load(name)
	switch {
	case !found && strings.HasSuffix(signer, "secretsmanager"):
		http.Error(w, `{"__type":"ResourceNotFoundException"}`, http.StatusBadRequest)
	case content == Unavailable:
		w.WriteHeader(http.StatusServiceUnavailable)
	case !found:
		http.Error(w, `<Error><Code>AccessDenied</Code></Error>`, http.StatusForbidden)
	case strings.HasSuffix(signer, "secretsmanager"):
		_, _ = fmt.Fprintf(w, `{"SecretString":%q}`, content)
	case strings.HasSuffix(signer, "sts"):
		_, _ = fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>secret-of-%[1]s</SecretAccessKey>`+
			`<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			RoleKey, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	default:
		_, _ = fmt.Fprint(w, content)
	}
}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/([^,]+), SignedHeaders=([^,]+), Signature=(\w+)$`)

// Signer returns "KEY REGION SERVICE" for a request with a valid signature, and "" for any other.
func Signer(r *http.Request, body string) string {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return ""
	}
	return verify(r, body, signature{parts[1], parts[2], parts[3], r.Header.Get("X-Amz-Date"), parts[4]})
}

// signature is what a request says about how it was signed.
type signature struct{ key, scope, headers, date, value string }

func verify(r *http.Request, body string, s signature) string {
	hash := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	canonical := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for name := range strings.SplitSeq(s.headers, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		canonical = append(canonical, name+":"+value)
	}
	canonical = append(canonical, "", s.headers, hash(body))
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", s.date, s.scope, hash(strings.Join(canonical, "\n"))}, "\n")

	steps, mac := strings.Split(s.scope, "/"), []byte("AWS4secret-of-"+s.key)
	for _, step := range append(steps, toSign) {
		h := hmac.New(sha256.New, mac)
		h.Write([]byte(step))
		mac = h.Sum(nil)
	}
	if hex.EncodeToString(mac) != s.value {
		return ""
	}
	return s.key + " " + steps[1] + " " + steps[2]
}
