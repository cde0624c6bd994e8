//go:build unix

package lambdatest

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/testing/nettest"
)

// FrontEnd is the service that passes HTTP requests to a function: API Gateway, a function URL or a load balancer.
type FrontEnd struct {
	Name string
	// Mode is the value of BREAKWATER_LAMBDA_MODE. A kind of front end that can never stream has the default, "stream".
	Mode    string
	Streams bool
	// MaxResponse is the size of the largest response, in bytes.
	MaxResponse int

	format string
	stage  string
}

// The front ends that the gateway supports.
var (
	REST        = FrontEnd{"streaming REST API", "stream", true, 200 << 20, "rest", "prod"}
	BufferedURL = FrontEnd{"buffered function URL", "buffered", false, 6 << 20, "url", ""}
	FrontEnds   = []FrontEnd{
		REST, BufferedURL,
		{"buffered REST API", "buffered", false, 6 << 20, "rest", "prod"},
		{"HTTP API", "stream", false, 6 << 20, "2.0", "prod"},
		{"HTTP API with payload 1.0", "stream", false, 6 << 20, "1.0", "prod"},
		{"streaming function URL", "stream", true, 200 << 20, "url", ""},
		{"load balancer", "stream", false, 1 << 20, "alb", ""},
		{"load balancer with multi-value headers", "stream", false, 1 << 20, "alb-multi", ""},
	}
)

// RenamedChallenge is what REST APIs and function URLs make of the header WWW-Authenticate.
const RenamedChallenge = "X-Amzn-Remapped-Www-Authenticate"

// OnCustomDomain returns the same front end without its stage in the path.
func (fe FrontEnd) OnCustomDomain() FrontEnd {
	fe.stage = ""
	return fe
}

// Open serves the front end on loopback and returns its base URL. Each request goes to
// the function that has been free the longest.
func (fe FrontEnd) Open(tb testing.TB, functions ...*Function) string {
	tb.Helper()
	return fe.OpenAt(tb, "127.0.0.1:0", functions...)
}

// OpenAt is like Open, but listens on the given address.
func (fe FrontEnd) OpenAt(tb testing.TB, address string, functions ...*Function) string {
	tb.Helper()
	free := make(chan *Function, len(functions))
	for _, f := range functions {
		free <- f
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f, event := <-free, fe.Event(r)
		defer func() { free <- f }()
		var answerErr error
		if err := errors.Join(f.Invoke(event, func(res *Response) { answerErr = fe.writeResponse(w, res) }), answerErr); err != nil {
			_, _ = fmt.Fprintln(f.Output, "the front end has failed:", err)
			panic(http.ErrAbortHandler)
		}
	}))
	_ = server.Listener.Close()
	server.Listener = nettest.Listen(tb, address)
	server.Start()
	tb.Cleanup(server.Close)
	return strings.TrimSuffix(server.URL+"/"+fe.stage, "/")
}

// Event returns the event that the front end makes of a request.
func (fe FrontEnd) Event(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	path := strings.TrimPrefix(r.URL.Path, strings.TrimSuffix("/"+fe.stage, "/"))
	source, _, _ := net.SplitHostPort(r.RemoteAddr)
	r = r.Clone(r.Context())
	r.Header.Set("X-Forwarded-For", strings.Join(append(r.Header.Values("X-Forwarded-For"), source), ", "))
	// Depending on the format, a repeated header keeps all its values, keeps the last, or has them joined.
	multiple := map[string][]string{"host": {r.Host}}
	last, joined := map[string]string{"host": r.Host}, map[string]string{"host": r.Host}
	for name, values := range r.Header {
		name = strings.ToLower(name)
		multiple[name], last[name], joined[name] = values, values[len(values)-1], strings.Join(values, ",")
	}
	event := []byte("{}")
	set := func(pairs ...any) {
		for i := 0; i < len(pairs); i += 2 {
			event, _ = sjson.SetBytes(event, pairs[i].(string), pairs[i+1])
		}
	}
	encodedQuery, encodedQueries := map[string]string{}, map[string][]string{}
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		encodedQuery[name], encodedQueries[name] = value, append(encodedQueries[name], value)
	}
	if fe.format == "rest" || fe.format == "1.0" {
		set("requestContext.identity.sourceIp", source)
	}
	switch fe.format {
	case "rest":
		set("resource", "/{proxy+}", "path", path, "pathParameters.proxy", strings.TrimPrefix(path, "/"), "httpMethod", r.Method,
			"headers", last, "multiValueHeaders", multiple, "multiValueQueryStringParameters", r.URL.Query(), "requestContext.stage", fe.stage)
	case "1.0":
		set("version", "1.0", "resource", "$default", "path", r.URL.Path, "httpMethod", r.Method,
			"headers", last, "multiValueHeaders", multiple, "multiValueQueryStringParameters", r.URL.Query(), "requestContext.stage", fe.stage)
	case "2.0":
		set("requestContext.stage", fe.stage, "requestContext.domainName", "id.execute-api.example")
	case "url":
		set("requestContext.stage", "$default", "requestContext.domainName", "id.lambda-url.example")
	case "alb":
		set("httpMethod", r.Method, "path", path, "headers", last, "queryStringParameters", encodedQuery, "requestContext.elb.targetGroupArn", "a")
	case "alb-multi":
		set("httpMethod", r.Method, "path", path, "multiValueHeaders", multiple,
			"multiValueQueryStringParameters", encodedQueries, "requestContext.elb.targetGroupArn", "a")
	}
	if fe.format == "2.0" || fe.format == "url" {
		if cookies, has := joined["cookie"]; has {
			set("cookies", strings.Split(cookies, "; "))
			delete(joined, "cookie")
		}
		set("version", "2.0", "rawPath", r.URL.EscapedPath(), "rawQueryString", r.URL.RawQuery, "headers", joined, "requestContext.http.method", r.Method,
			"requestContext.http.sourceIp", source)
	}
	if r.Header.Get("Content-Type") == "application/json" {
		set("body", string(body))
	} else if len(body) > 0 {
		set("body", base64.StdEncoding.EncodeToString(body), "isBase64Encoded", true)
	}
	return event
}

func (fe FrontEnd) writeResponse(w http.ResponseWriter, res *Response) error {
	streamed := res.ContentType == "application/vnd.awslambda.http-integration-response"
	if res.Failed || streamed != fe.Streams {
		text, _ := io.ReadAll(res)
		return fmt.Errorf("the front end cannot use this response: %.500s", text)
	}
	if fe.Streams {
		return fe.stream(w, bufio.NewReader(res))
	}
	payload, err := io.ReadAll(res)
	if err != nil || len(payload) > fe.MaxResponse || !json.Valid(payload) {
		return errors.Join(err, fmt.Errorf("the response of %d bytes is too large, or not JSON", len(payload)))
	}
	response := gjson.ParseBytes(payload)
	body := []byte(response.Get("body").Str)
	if response.Get("isBase64Encoded").Bool() {
		body, err = base64.StdEncoding.DecodeString(string(body))
	}
	fe.writeHead(w, response)
	_, _ = w.Write(body)
	return err
}

func (fe FrontEnd) stream(w http.ResponseWriter, payload *bufio.Reader) error {
	prelude, err := payload.ReadBytes(0)
	_, delimiterErr := payload.Discard(7) // the prelude ends with eight zero bytes
	if err != nil || delimiterErr != nil {
		return errors.New("the stream has no prelude")
	}
	fe.writeHead(w, gjson.ParseBytes(bytes.TrimSuffix(prelude, []byte{0})))
	for sent, buf := 0, make([]byte, 32<<10); ; {
		n, err := payload.Read(buf)
		_, _ = w.Write(buf[:n])
		sent += n
		switch {
		case errors.Is(err, io.EOF) && sent == 0 && w.Header().Get("Content-Length") != "0":
			return errors.New("a function URL would hang on this empty body")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || sent > fe.MaxResponse:
			return errors.Join(err, errors.New("the stream broke"))
		}
		_ = http.NewResponseController(w).Flush()
	}
}

// writeHead writes the status and the headers. It reads only the header fields that this front end understands.
func (fe FrontEnd) writeHead(w http.ResponseWriter, response gjson.Result) {
	fields := []string{"headers"}
	switch fe.format {
	case "rest", "1.0":
		fields = []string{"headers", "multiValueHeaders"}
	case "alb-multi":
		fields = []string{"multiValueHeaders"}
	}
	for _, field := range fields {
		for name, values := range response.Get(field).Map() {
			for _, value := range values.Array() {
				w.Header().Add(name, value.Str)
			}
		}
	}
	if fe.format == "2.0" || fe.format == "url" {
		for _, cookie := range response.Get("cookies").Array() {
			w.Header().Add("Set-Cookie", cookie.Str)
		}
	}
	if challenge := w.Header().Get("WWW-Authenticate"); challenge != "" && (fe.format == "rest" || fe.format == "url") {
		w.Header().Del("WWW-Authenticate")
		w.Header().Set(RenamedChallenge, challenge)
	}
	w.WriteHeader(int(response.Get("statusCode").Int()))
}
