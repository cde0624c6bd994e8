package config

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Hidden is shown in place of a secret.
const Hidden = "[redacted]"

var (
	userInfo   = regexp.MustCompile(`^([^/]*//)[^/?#]*@`)
	queryValue = regexp.MustCompile(`([?&#](?:[^=&#]*=)?)[^&#]+`)
	// Hosted servers often put a key in the path.
	longSegment = regexp.MustCompile(`[^/]/[\w=~%+-]{24,}`)
)

// RedactURL hides a URL's user, password and query values, and any path
// segment that looks like a key. The URL may still contain a ${VAR}.
func RedactURL(text string) string {
	text = userInfo.ReplaceAllString(text, "${1}"+Hidden+"@")
	if i := strings.IndexAny(text, "?#"); i >= 0 {
		text = text[:i] + queryValue.ReplaceAllString(text[i:], "${1}"+Hidden)
	}
	for _, key := range keysInPath(text) {
		text = strings.ReplaceAll(text, key, Hidden)
	}
	return text
}

func keysInPath(url string) (keys []string) {
	for _, match := range longSegment.FindAllString(url, -1) {
		if _, segment, _ := strings.Cut(match, "/"); strings.ContainsAny(segment, "0123456789") {
			keys = append(keys, segment)
		}
	}
	return keys
}

// Secrets returns the parts of the connection's settings that callers must not see.
// That includes the URL's path as a whole, since a key in it may look like any other word.
func (c Connection) Secrets() []string {
	secrets := c.credentials()
	for _, text := range c.URLs() {
		if u, err := url.Parse(text); err == nil && strings.Count(u.Path, "/") > 1 {
			secrets = append(secrets, u.EscapedPath(), u.Path)
		}
		secrets = append(secrets, possibleKeysInPath(text)...)
	}
	return secrets
}

// possibleKeysInPath returns more path segments than keysInPath does. It is for uses in which hiding too much does little harm.
func possibleKeysInPath(text string) []string {
	u, err := url.Parse(text)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(strings.Split(u.Path, "/"), func(segment string) bool { return !mayBeKey(segment) })
}

// mayBeKey reports whether a value is too long or too irregular to be a setting such as "issues" or "acme-prod".
func mayBeKey(value string) bool {
	return len(value) >= 20 || len(value) >= 10 && strings.ContainsAny(value, "0123456789")
}

// HideCredentials hides the connection's credentials in text for an operator, who may see the rest of its URL.
func (c Connection) HideCredentials(text string) string { return Hide(text, c.credentials()...) }

// credentials returns the connection's credentials in each form in which a server may quote them.
func (c Connection) credentials() []string {
	secrets := slices.Concat(credentialsInURL(c.URL), credentialsInURL(c.Proxy), c.OAuth.Secrets(), c.BridgedSecrets)
	for _, replica := range c.Replicas {
		secrets = append(secrets, credentialsInURL(replica)...)
	}
	for name, value := range c.Headers {
		if namesSecret(name) || mayBeKey(value) {
			secrets = append(secrets, value, afterScheme(value))
		}
	}
	cookies, _ := http.ParseCookie(c.Headers["Cookie"])
	for _, cookie := range cookies {
		secrets = append(secrets, cookie.Value)
	}
	return secrets
}

func credentialsInURL(text string) []string {
	secrets := keysInPath(text)
	u, err := url.Parse(text)
	if err != nil {
		return secrets
	}
	password, _ := u.User.Password()
	secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)), u.User.Username(), password)
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, encoded, named := strings.Cut(pair, "=")
		decoded, _ := url.QueryUnescape(encoded)
		if !named {
			secrets = append(secrets, pair)
		} else if namesSecret(name) || len(name) < 3 || mayBeKey(decoded) { // a name such as "k" gives no hint
			secrets = append(secrets, encoded, decoded)
		}
	}
	return secrets
}

const secretWords = `key|token|secret|pass|pwd|auth(?:oriz|\b|_)|credential|bearer|cookie|(?:\b|_)pat\b`

var (
	secretName = regexp.MustCompile(`(?i)^-H$|header|` + secretWords)
	pathName   = regexp.MustCompile(`(?i)(PATH|DIR|DIRECTORY|FILE|HOME|ROOT|SOCK)$`)
	// labelledSecret finds the secret in text such as `--token x`, `Password=x;` or `{"Authorization": "Bearer x"}`.
	labelledSecret = regexp.MustCompile(`(?i)(?:^|[\s"';,{])[\w.-]*(?:` + secretWords + `)[\w.-]*["']?[\s=:]+["']?(?:(?:bearer|basic|token) +)?([^\s"',;]+)`)
	embeddedURL    = regexp.MustCompile(`\w+://[^\s"']+`)
)

var (
	secretOption = regexp.MustCompile(`(?i)^(-*[\w.-]*(?:key|token|secret|passw|auth|header)[\w.-]*)(=.*)?$`)
	secretInside = regexp.MustCompile(`(?is)(key|token|secret|passw|pwd|auth|credential|bearer).*[\s=:]|^\s*[{[]`)
	keyLike      = regexp.MustCompile(`^[\w=+.-]*\d[\w=+.-]*$`)
)

// RedactCommand hides the arguments of a command that look like secrets.
func RedactCommand(words []string) []string {
	words = slices.Clone(words)
	for i := 1; i < len(words); i++ {
		switch option := secretOption.FindStringSubmatch(words[i]); {
		case option != nil && option[2] != "":
			words[i] = option[1] + "=" + Hidden
		case option != nil && words[i][0] == '-' && i+1 < len(words):
			i++
			words[i] = Hidden
		case looksLikeKey(words[i]):
			words[i] = Hidden
		case strings.Contains(words[i], "://"):
			name, address, assigned := strings.Cut(words[i], "=")
			words[i] = RedactURL(words[i])
			if assigned && !strings.Contains(name, "://") {
				words[i] = name + "=" + RedactURL(address)
			}
			if strings.ContainsAny(words[i], " ;{\"") && secretInside.MatchString(words[i]) { // it is more than a URL
				words[i] = Hidden
			}
		case secretInside.MatchString(words[i]):
			words[i] = Hidden
		}
	}
	return words
}

// Secrets returns whatever looks like a secret in a stdio server's variables and arguments.
func (b Bridged) Secrets() (secrets []string) {
	add := func(text string, whole bool) {
		if _, err := os.Stat(text); err == nil && filepath.IsAbs(text) {
			return // the path of a key file is no secret
		}
		if whole {
			secrets = append(secrets, text, afterScheme(text))
		}
		secrets = append(secrets, embeddedSecrets(text)...)
	}
	for _, pair := range slices.Concat(b.Env, b.variables) {
		name, text, _ := strings.Cut(pair, "=")
		add(text, namesSecret(name) || looksLikeKey(text))
	}
	for i := 1; i < len(b.Command); i++ {
		option, text, assigned := strings.Cut(b.Command[i], "=")
		if !assigned || !strings.HasPrefix(option, "-") {
			option, text = b.Command[i-1], b.Command[i]
		}
		takesSecret := strings.HasPrefix(option, "-") && !strings.Contains(option, "=") && namesSecret(option)
		add(text, takesSecret || looksLikeKey(text))
	}
	return secrets
}

func namesSecret(name string) bool {
	return secretName.MatchString(name) && !pathName.MatchString(name)
}

func embeddedSecrets(text string) (secrets []string) {
	for _, match := range labelledSecret.FindAllStringSubmatch(text, -1) {
		secrets = append(secrets, match[1])
	}
	for _, address := range embeddedURL.FindAllString(text, -1) {
		secrets = append(secrets, credentialsInURL(address)...)
	}
	return secrets
}

func looksLikeKey(text string) bool { return len(text) >= 24 && keyLike.MatchString(text) }

// afterScheme returns the token in a value such as "Bearer TOKEN".
func afterScheme(text string) string {
	_, token, _ := strings.Cut(text, " ")
	return token
}

// Hide replaces each of the secrets in text, also where it is escaped for a URL, HTML or JSON.
func Hide(text string, secrets ...string) string {
	const shortest = 6 // anything shorter is more likely a word than a secret
	// The longest go first, or a secret that contains another would be left in pieces.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= shortest && len(secret) <= len(text) {
			for _, spelling := range spellings(secret) {
				text = strings.ReplaceAll(text, spelling, Hidden)
			}
		}
	}
	return text
}

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

func spellings(secret string) []string {
	query := url.QueryEscape(secret)
	return []string{
		secret, query, percentEscape.ReplaceAllStringFunc(query, strings.ToLower), url.PathEscape(secret),
		html.EscapeString(secret), strings.ReplaceAll(secret, "/", `\/`),
	}
}

// Fingerprint changes with the connection's credentials. It is too short to confirm a guess at them.
func (c Connection) Fingerprint() string {
	sum := sha256.Sum256(fmt.Append(nil, c.Headers, c.ClientCert, c.SigV4, " ", c.OAuth.fingerprinted()))
	return hex.EncodeToString(sum[:3])
}
