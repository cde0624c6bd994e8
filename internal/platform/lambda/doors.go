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

// door is the way by which a request has reached the function.
type door struct {
	name    string
	streams bool
	// time is how long it waits for a response, and idle for the next byte. Zero is as long as the function.
	time, idle time.Duration
	// size is the largest response, which for a buffered one is as Lambda encodes it.
	size   int
	format format
	// waited is how long it had been waiting when the event arrived, as through a cold start.
	waited time.Duration
}

// format is the shape of a door's events and responses.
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

var errNoDoor = errors.New("the event is from none of API Gateway, a function URL and an Application Load Balancer")

// doorOf tells the events apart. No event says whether its door is set to stream, so that has to be given.
func doorOf(event []byte, streams bool) (door, error) {
	// The body can be megabytes, so look each key up only once.
	context := gjson.GetBytes(event, "requestContext")
	d, err := kindOf(event, context, streams)
	if ms := cmp.Or(context.Get("requestTimeEpoch").Int(), context.Get("timeEpoch").Int()); ms != 0 {
		d.waited = min(max(time.Since(time.UnixMilli(ms)), 0), longestStart)
	}
	return d, err
}

func kindOf(event []byte, context gjson.Result, streams bool) (door, error) {
	version := gjson.GetBytes(event, "version").Str
	functionURL := strings.Contains(context.Get("domainName").Str, ".lambda-url.")
	switch {
	case context.Get("elb").Exists() && gjson.GetBytes(event, "multiValueHeaders").IsObject():
		return door{name: "a load balancer", size: 1_000_000, format: formatALBMultiValue}, nil
	case context.Get("elb").Exists():
		return door{name: "a load balancer", size: 1_000_000, format: formatALB}, nil
	case version == "2.0" && functionURL && streams:
		return door{name: "a function URL", streams: true, size: streamedSize, format: formatV2}, nil
	case version == "2.0" && functionURL:
		return door{name: "a buffered function URL", size: bufferedSize, format: formatV2}, nil
	case version == "2.0" && context.Get("http").Exists():
		return door{name: "an HTTP API", time: 30 * time.Second, size: bufferedSize, format: formatV2}, nil
	case !gjson.GetBytes(event, "httpMethod").Exists():
		return door{}, errNoDoor
	case version == "1.0":
		return door{name: "an HTTP API", time: 30 * time.Second, size: bufferedSize}, nil
	case streams:
		return door{name: "a REST API", streams: true, idle: 5 * time.Minute, size: streamedSize}, nil
	default:
		return door{name: "a buffered REST API", time: 29 * time.Second, size: bufferedSize}, nil
	}
}

// arrival is a request as every door has it.
type arrival struct {
	method, path, query string
	header              http.Header
	body                string
	base64              bool
}

// request returns the HTTP request that an event stands for, with any stage taken off its path.
func (d door) request(ctx context.Context, event []byte) (*http.Request, error) {
	read := [...]func([]byte) (arrival, error){formatREST: fromREST, formatV2: fromV2, formatALB: fromALB, formatALBMultiValue: fromALB}
	a, err := read[d.format](event)
	body := []byte(a.body)
	if err == nil && a.base64 {
		body, err = base64.StdEncoding.DecodeString(a.body)
	}
	if err != nil {
		return nil, fmt.Errorf("read the event from %s: %w", d.name, err)
	}
	r, err := http.NewRequestWithContext(ctx, a.method, "/", bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("read the event from %s: %w", d.name, err)
	}
	if r.URL.Path, err = url.PathUnescape(cmp.Or(a.path, "/")); err != nil {
		r.URL.Path = a.path
	}
	r.URL.RawQuery, r.Header, r.Host = a.query, a.header, a.header.Get("Host")
	return r, nil
}

func fromREST(event []byte) (arrival, error) {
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
	return arrival{e.HTTPMethod, path, query, headerOf(e.Headers, e.MultiValueHeaders), e.Body, e.IsBase64Encoded}, err
}

func fromV2(event []byte) (arrival, error) {
	var e events.APIGatewayV2HTTPRequest
	err := json.Unmarshal(event, &e)
	header := headerOf(e.Headers, nil)
	if len(e.Cookies) > 0 {
		header.Set("Cookie", strings.Join(e.Cookies, "; "))
	}
	path := withoutStage(e.RawPath, e.RequestContext.Stage)
	return arrival{e.RequestContext.HTTP.Method, path, e.RawQueryString, header, e.Body, e.IsBase64Encoded}, err
}

func fromALB(event []byte) (arrival, error) {
	var e events.ALBTargetGroupRequest
	err := json.Unmarshal(event, &e)
	// Unlike API Gateway, it leaves the query encoded.
	var pairs []string
	values := valuesOf(e.QueryStringParameters, e.MultiValueQueryStringParameters)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			pairs = append(pairs, name+"="+value)
		}
	}
	return arrival{e.HTTPMethod, e.Path, strings.Join(pairs, "&"), headerOf(e.Headers, e.MultiValueHeaders), e.Body, e.IsBase64Encoded}, err
}

func withoutStage(path, stage string) string {
	if rest, ok := strings.CutPrefix(path, "/"+stage); ok && stage != "" && (rest == "" || rest[0] == '/') {
		return rest
	}
	return path
}

// valuesOf prefers the form that keeps repeats.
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
