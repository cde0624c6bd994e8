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
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/testing/nettest"
)

// Door is a kind of front door.
type Door struct {
	Name string
	// Mode is the value of BREAKWATER_LAMBDA_MODE. Doors that cannot stream have the default.
	Mode    string
	Streams bool
	// Limit is the size of the largest response.
	Limit int

	format string
	stage  string
}

// The doors.
var (
	REST        = Door{"streaming REST API", "stream", true, 200 << 20, "rest", "prod"}
	BufferedURL = Door{"buffered function URL", "buffered", false, 6 << 20, "url", ""}
	Doors       = []Door{
		REST, BufferedURL,
		{"buffered REST API", "buffered", false, 6 << 20, "rest", "prod"},
		{"HTTP API", "stream", false, 6 << 20, "2.0", "prod"},
		{"HTTP API with payload 1.0", "stream", false, 6 << 20, "1.0", "prod"},
		{"streaming function URL", "stream", true, 200 << 20, "url", ""},
		{"load balancer", "stream", false, 1 << 20, "alb", ""},
		{"load balancer with multi-value headers", "stream", false, 1 << 20, "alb-multi", ""},
	}
)

// Open serves the door on loopback and returns its base URL. Each request goes to
// the function that has been free the longest.
func (d Door) Open(tb testing.TB, functions ...*Function) string {
	tb.Helper()
	return d.OpenAt(tb, "127.0.0.1:0", functions...)
}

// OpenAt is Open on a given address.
func (d Door) OpenAt(tb testing.TB, address string, functions ...*Function) string {
	tb.Helper()
	free := make(chan *Function, len(functions))
	for _, f := range functions {
		free <- f
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f, event := <-free, d.Event(r)
		defer func() { free <- f }()
		var answerErr error
		if err := errors.Join(f.Invoke(event, func(res *Response) { answerErr = d.answer(w, res) }), answerErr); err != nil {
			_, _ = fmt.Fprintln(f.Output, "the door has failed:", err)
			panic(http.ErrAbortHandler)
		}
	}))
	_ = server.Listener.Close()
	server.Listener = nettest.Listen(tb, address)
	server.Start()
	tb.Cleanup(server.Close)
	return strings.TrimSuffix(server.URL+"/"+d.stage, "/")
}

// Event returns the event that the door makes of a request.
func (d Door) Event(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	path := strings.TrimPrefix(r.URL.Path, strings.TrimSuffix("/"+d.stage, "/"))
	multiple, last, joined := map[string][]string{"host": {r.Host}}, map[string]string{"host": r.Host}, map[string]string{"host": r.Host}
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
	switch d.format {
	case "rest":
		set("resource", "/{proxy+}", "path", path, "pathParameters.proxy", strings.TrimPrefix(path, "/"), "httpMethod", r.Method,
			"headers", last, "multiValueHeaders", multiple, "multiValueQueryStringParameters", r.URL.Query(), "requestContext.stage", d.stage)
	case "1.0":
		set("version", "1.0", "resource", "$default", "path", r.URL.Path, "httpMethod", r.Method,
			"headers", last, "multiValueHeaders", multiple, "multiValueQueryStringParameters", r.URL.Query(), "requestContext.stage", d.stage)
	case "2.0":
		set("requestContext.stage", d.stage, "requestContext.domainName", "id.execute-api.example")
	case "url":
		set("requestContext.stage", "$default", "requestContext.domainName", "id.lambda-url.example")
	case "alb":
		set("httpMethod", r.Method, "path", path, "headers", last, "queryStringParameters", encodedQuery, "requestContext.elb.targetGroupArn", "a")
	case "alb-multi":
		set("httpMethod", r.Method, "path", path, "multiValueHeaders", multiple, "multiValueQueryStringParameters", encodedQueries, "requestContext.elb.targetGroupArn", "a")
	}
	if d.format == "2.0" || d.format == "url" {
		set("version", "2.0", "rawPath", r.URL.EscapedPath(), "rawQueryString", r.URL.RawQuery, "headers", joined, "requestContext.http.method", r.Method)
	}
	if r.Header.Get("Content-Type") == "application/json" {
		set("body", string(body))
	} else if len(body) > 0 {
		set("body", base64.StdEncoding.EncodeToString(body), "isBase64Encoded", true)
	}
	return event
}

func (d Door) answer(w http.ResponseWriter, res *Response) error {
	if streamed := res.ContentType == "application/vnd.awslambda.http-integration-response"; res.Failed || streamed != d.Streams {
		text, _ := io.ReadAll(res)
		return fmt.Errorf("the door cannot use this response: %.500s", text)
	}
	if d.Streams {
		return d.stream(w, bufio.NewReader(res))
	}
	payload, err := io.ReadAll(res)
	if err != nil || len(payload) > d.Limit || !json.Valid(payload) {
		return errors.Join(err, fmt.Errorf("the response of %d bytes is too large, or not JSON", len(payload)))
	}
	response := gjson.ParseBytes(payload)
	body := []byte(response.Get("body").Str)
	if response.Get("isBase64Encoded").Bool() {
		body, err = base64.StdEncoding.DecodeString(string(body))
	}
	d.writeHead(w, response)
	_, _ = w.Write(body)
	return err
}

func (d Door) stream(w http.ResponseWriter, payload *bufio.Reader) error {
	prelude, err := payload.ReadBytes(0)
	if _, more := payload.Discard(7); err != nil || more != nil {
		return errors.New("the stream has no prelude")
	}
	d.writeHead(w, gjson.ParseBytes(bytes.TrimSuffix(prelude, []byte{0})))
	for sent, buf := 0, make([]byte, 32<<10); ; {
		n, err := payload.Read(buf)
		_, _ = w.Write(buf[:n])
		switch sent += n; {
		case errors.Is(err, io.EOF) && sent == 0 && w.Header().Get("Content-Length") != "0":
			return errors.New("a function URL would hang on this empty body")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || sent > d.Limit:
			return errors.Join(err, errors.New("the stream broke"))
		}
		_ = http.NewResponseController(w).Flush()
	}
}

// writeHead reads only the form of headers that the door would.
func (d Door) writeHead(w http.ResponseWriter, response gjson.Result) {
	forms := map[string][]string{"rest": {"headers", "multiValueHeaders"}, "1.0": {"headers", "multiValueHeaders"}, "alb-multi": {"multiValueHeaders"}}[d.format]
	if forms == nil {
		forms = []string{"headers"}
	}
	for _, form := range forms {
		for name, values := range response.Get(form).Map() {
			for _, value := range values.Array() {
				w.Header().Add(name, value.Str)
			}
		}
	}
	w.WriteHeader(int(response.Get("statusCode").Int()))
}
