package lambda

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/tidwall/gjson"
)

// frontEnd is the service that passed a request to the function: API Gateway, a function URL or a load balancer.
type frontEnd struct {
	name    string
	streams bool
	// timeout limits the whole response, and idleTimeout the wait for its next byte. Zero leaves only the function's limit.
	timeout, idleTimeout time.Duration
	// maxSize is the size of the largest response. A buffered response counts as Lambda encodes it.
	maxSize int
	format  format
	// client is the address that the front end was called from. A load balancer gives it only in a header.
	client string
	// waited is how long the front end had been waiting when the event arrived, such as during a cold start.
	waited time.Duration
}

// format is the shape of a front end's events and responses.
type format uint8

const (
	formatREST format = iota
	formatV2
	formatALB
	formatALBMultiValue
)

const (
	bufferedSize = 6_000_000
	streamedSize = 200_000_000
	// An event that is older than this is a sample, or is being replayed.
	longestStart = 15 * time.Second
)

var errUnknownFrontEnd = errors.New("the event is from none of API Gateway, a function URL and an Application Load Balancer")

// frontEndOf identifies the sender of an event. No event says whether its front end is set to stream, so the caller does.
func frontEndOf(event []byte, streams bool) (frontEnd, error) {
	// The body can be megabytes, so look each key up only once.
	context := gjson.GetBytes(event, "requestContext")
	f, err := identify(event, context, streams)
	f.client = cmp.Or(context.Get("identity.sourceIp").Str, context.Get("http.sourceIp").Str)
	if ms := cmp.Or(context.Get("requestTimeEpoch").Int(), context.Get("timeEpoch").Int()); ms != 0 {
		f.waited = min(max(time.Since(time.UnixMilli(ms)), 0), longestStart)
	}
	return f, err
}

func identify(event []byte, context gjson.Result, streams bool) (frontEnd, error) {
	version := gjson.GetBytes(event, "version").Str
	functionURL := strings.Contains(context.Get("domainName").Str, ".lambda-url.")
	switch {
	case context.Get("elb").Exists() && gjson.GetBytes(event, "multiValueHeaders").IsObject():
		return frontEnd{name: "a load balancer", maxSize: 1_000_000, format: formatALBMultiValue}, nil
	case context.Get("elb").Exists():
		return frontEnd{name: "a load balancer", maxSize: 1_000_000, format: formatALB}, nil
	case version == "2.0" && functionURL && streams:
		return frontEnd{name: "a function URL", streams: true, maxSize: streamedSize, format: formatV2}, nil
	case version == "2.0" && functionURL:
		return frontEnd{name: "a buffered function URL", maxSize: bufferedSize, format: formatV2}, nil
	case version == "2.0" && context.Get("http").Exists():
		return frontEnd{name: "an HTTP API", timeout: 30 * time.Second, maxSize: bufferedSize, format: formatV2}, nil
	case !gjson.GetBytes(event, "httpMethod").Exists():
		return frontEnd{}, errUnknownFrontEnd
	case version == "1.0":
		return frontEnd{name: "an HTTP API", timeout: 30 * time.Second, maxSize: bufferedSize}, nil
	case streams:
		return frontEnd{name: "a REST API", streams: true, idleTimeout: 5 * time.Minute, maxSize: streamedSize}, nil
	default:
		return frontEnd{name: "a buffered REST API", timeout: 29 * time.Second, maxSize: bufferedSize}, nil
	}
}

// eventRequest is the fields of a request that every front end's event has.
type eventRequest struct {
	method, path, query string
	header              http.Header
	body                string
	base64              bool
}

// request returns the HTTP request that an event stands for, with any stage taken off its path.
func (f frontEnd) request(ctx context.Context, event []byte) (*http.Request, error) {
	read := [...]func([]byte) (eventRequest, error){formatREST: fromREST, formatV2: fromV2, formatALB: fromALB, formatALBMultiValue: fromALB}
	in, err := read[f.format](event)
	body := []byte(in.body)
	if err == nil && in.base64 {
		body, err = base64.StdEncoding.DecodeString(in.body)
	}
	r, badMethod := http.NewRequestWithContext(ctx, in.method, "/", bytes.NewReader(body))
	if err := cmp.Or(err, badMethod); err != nil {
		return nil, fmt.Errorf("read the event from %s: %w", f.name, err)
	}
	r.URL.Path, err = url.PathUnescape(cmp.Or(in.path, "/"))
	if err != nil {
		r.URL.Path = in.path
	}
	r.URL.RawQuery, r.Header, r.Host = in.query, in.header, in.header.Get("Host")
	forwardedFor := strings.Split(strings.Join(in.header.Values("X-Forwarded-For"), ","), ",")
	r.RemoteAddr = cmp.Or(f.client, strings.TrimSpace(forwardedFor[len(forwardedFor)-1])) // the load balancer has added the last
	return r, nil
}

func fromREST(event []byte) (eventRequest, error) {
	var e struct {
		events.APIGatewayProxyRequest
		Version string `json:"version"`
	}
	err := json.Unmarshal(event, &e)
	path := e.Path
	switch {
	case strings.HasPrefix(e.Resource, "/"): // the path itself would have a custom domain's base path in it
		var pairs []string
		for name, value := range e.PathParameters {
			pairs = append(pairs, "{"+name+"}", value, "{"+name+"+}", value)
		}
		path = strings.NewReplacer(pairs...).Replace(e.Resource)
	case e.Version == "1.0":
		path = withoutStage(path, e.RequestContext.Stage)
	}
	query := url.Values(valuesOf(e.QueryStringParameters, e.MultiValueQueryStringParameters)).Encode()
	query = strings.ReplaceAll(query, "%2C", ",") // as people write ?upstreams=a,b, which a client expects back in the resource metadata
	return eventRequest{e.HTTPMethod, path, query, headerOf(e.Headers, e.MultiValueHeaders), e.Body, e.IsBase64Encoded}, err
}

func fromV2(event []byte) (eventRequest, error) {
	var e events.APIGatewayV2HTTPRequest
	err := json.Unmarshal(event, &e)
	header := headerOf(e.Headers, nil)
	if len(e.Cookies) > 0 {
		header.Set("Cookie", strings.Join(e.Cookies, "; "))
	}
	path := withoutStage(e.RawPath, e.RequestContext.Stage)
	return eventRequest{e.RequestContext.HTTP.Method, path, e.RawQueryString, header, e.Body, e.IsBase64Encoded}, err
}

func fromALB(event []byte) (eventRequest, error) {
	var e events.ALBTargetGroupRequest
	err := json.Unmarshal(event, &e)
	// Unlike API Gateway, a load balancer leaves the query encoded.
	var pairs []string
	values := valuesOf(e.QueryStringParameters, e.MultiValueQueryStringParameters)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			pairs = append(pairs, name+"="+value)
		}
	}
	return eventRequest{e.HTTPMethod, e.Path, strings.Join(pairs, "&"), headerOf(e.Headers, e.MultiValueHeaders), e.Body, e.IsBase64Encoded}, err
}

func withoutStage(path, stage string) string {
	if rest, ok := strings.CutPrefix(path, "/"+stage); ok && stage != "" && (rest == "" || rest[0] == '/') {
		return rest
	}
	return path
}

// valuesOf prefers an event's multi-value form, which keeps repeated names.
func valuesOf(single map[string]string, multiple map[string][]string) map[string][]string {
	if len(multiple) > 0 {
		return multiple
	}
	values := make(map[string][]string, len(single))
	for name, value := range single {
		values[name] = []string{value}
	}
	return values
}

func headerOf(single map[string]string, multiple map[string][]string) http.Header {
	header := http.Header{}
	for name, values := range valuesOf(single, multiple) {
		name = http.CanonicalHeaderKey(name)
		header[name] = append(header[name], values...)
	}
	return header
}
