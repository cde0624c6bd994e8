package lambda

import (
	"cmp"
	"errors"
	"strings"
	"time"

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
