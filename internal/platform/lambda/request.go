package lambda

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"
)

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
