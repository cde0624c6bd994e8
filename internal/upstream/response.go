package upstream

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// drainTimeout is how long a finished stream gets to close by itself, which
// keeps its connection in the pool.
const drainTimeout = 20 * time.Millisecond

// Response is what an upstream is sending back, as JSON or as a stream. read.go splits its body into frames.
type Response struct {
	ctx    context.Context
	client Client
	http   *http.Response
	// session is that of the request, with the cookies that this response has set.
	session Session
	// body is nil until the first frame is read. length is its size, or -1.
	body   *bufio.Reader
	length int64

	// request is the id of the request whose answer is expected, or "" on a GET stream.
	request    wire.ID
	events     *sse.Reader
	queue      []Frame
	complete   bool
	onProgress func()
	buffer     messageBuffer
}

// Streamed reports whether the response is an event stream. Until a frame has been read, it goes by the content type.
func (r *Response) Streamed() bool {
	if r.body != nil {
		return r.events != nil
	}
	return r.labelled(sse.ContentType)
}

func (r *Response) labelled(mediaType string) bool {
	label, _, _ := strings.Cut(r.http.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(label), mediaType)
}

// Session returns the session that the request was in, or that the upstream has opened with this response.
func (r *Response) Session() Session {
	session := r.session
	session.Replica = r.client.Replica
	session.ID = cmp.Or(session.ID, SessionID(r.http.Header.Get(mcp.HeaderSessionID)))
	return session
}

// OnProgress sets a function that is called whenever more of a JSON body or a large event arrives.
// Comments on a stream do not count: a framework sends them for a hung tool too.
func (r *Response) OnProgress(f func()) { r.onProgress = f }

// OnWait sets a function that is called before each wait for memory. The resume that it returns is called after the wait.
func (r *Response) OnWait(pause func() (resume func())) { r.buffer.onWait = pause }

// Close releases the response.
func (r *Response) Close() {
	r.buffer.release()
	r.buffer.releaseEvent()
	if r.complete && r.events != nil {
		r.discard()
		return
	}
	r.closeBody()
}

// closeBody also ends a read that is in progress.
func (r *Response) closeBody() { _ = r.http.Body.Close() }

// discard reads and closes a body that is of no interest, so that its connection can be reused.
func (r *Response) discard() {
	defer time.AfterFunc(drainTimeout, r.closeBody).Stop()
	_, _ = io.Copy(io.Discard, r.http.Body)
	r.closeBody()
}

func (r *Response) succeeded() bool { return r.http.StatusCode/100 == 2 }

// open prepares the response to the given request for reading, or turns its status into an error.
func (r *Response) open(request wire.ID) (*Response, error) {
	r.request = request
	if r.succeeded() {
		return r, nil
	}
	// The status says what happened, so a body that is slow or broken is not waited for.
	timeout := time.AfterFunc(time.Second, r.closeBody)
	var raw []byte
	if body, _, err := Decompress(r.http); err == nil {
		raw, _ = io.ReadAll(io.LimitReader(body, readAhead))
	}
	timeout.Stop()
	r.Close()
	body := r.redactor().message(wire.Inspect(raw))
	if body.ID.MatchesInOtherType(request) {
		body = body.WithID(request)
	}
	failure := statusError(r.http, body, time.Now())
	failure.Unsent = slices.Contains(r.client.notRunStatuses, r.http.StatusCode)
	failure.refusal = refusalOf(r.http.StatusCode, body, raw, request)
	r.addBridgeCause(failure)
	if failure.refusal.answered && failure.Fault == ServerError && failure.RetryAfter == 0 {
		// The server is working: it has answered this very request with a JSON-RPC error.
		r.queue = []Frame{{Event: sse.Event{Data: body.Raw}, Message: body, answers: request}}
		return r, nil
	}
	return nil, failure
}
