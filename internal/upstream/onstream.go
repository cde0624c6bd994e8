package upstream

import (
	"context"
	"net/http"
	"slices"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/protocol/wire"
)

// Some legacy servers answer a request with 202, and send the answer on the session's GET stream, as with HTTP+SSE.

// ErrAnswerOnStream is the error of Post for such a request.
var ErrAnswerOnStream = &Error{Fault: Malformed, Description: "accepted the request with HTTP 202, but sent no answer"}

// AnswersOnStream reports whether Post has ever failed with ErrAnswerOnStream.
func (t *Transport) AnswersOnStream() bool { return t.answersOnStream.Load() }

// promisesAnswer reports whether a response is 202 and has no answer to the request in its body.
func (r *Response) promisesAnswer(request wire.ID) bool {
	switch {
	case r.http.StatusCode != http.StatusAccepted:
		return false
	case r.http.ContentLength == 0:
		return true
	case !r.labelled("application/json"):
		return !r.Streamed()
	}
	r.request = request
	first, err := r.next()
	if err == nil {
		r.queue = slices.Insert(r.queue, 0, first)
	}
	return hasFault(err, Malformed) // any other JSON is only an acknowledgement
}

// repeatAfter is how long a new GET stream gets to bring an answer that the upstream has kept for it.
const repeatAfter = 200 * time.Millisecond

// callOnStream reads the answer to one of the gateway's own requests from the GET stream. The upstream may
// have dropped the answer because no stream was open, so the request is sent once more. The gateway's own requests are safe to repeat.
func (c Client) callOnStream(ctx context.Context, request Request) (wire.Message, error) {
	ctx, cancel := context.WithCancel(ctx)
	repeated := make(chan struct{})
	defer func() {
		cancel()
		<-repeated
	}()
	go func() {
		defer close(repeated)
		if clock.Sleep(ctx, repeatAfter) == nil {
			if res, _ := c.Post(ctx, request); res != nil { // only the stream's answer counts
				res.Close()
			}
		}
	}()
	res, err := c.OpenStream(ctx, request, "")
	if IsRejection(err) {
		return wire.Message{}, ErrAnswerOnStream
	}
	if err != nil {
		return wire.Message{}, err
	}
	return c.readAnswer(ctx, res, request.Session)
}
