// Package lambda runs the gateway and its scheduler as AWS Lambda functions.
// It is the only package that knows their events.
package lambda

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/sse"
)

const failedUnexpectedly = "the gateway failed unexpectedly; its log has the cause"

// adapter serves the events of every front end with one HTTP handler.
type adapter struct {
	handler http.Handler
	// streams says whether REST APIs and function URLs are set to stream.
	streams bool
	log     *slog.Logger
}

// invoke returns a reader that ends only once the handler has returned, since the process is frozen then.
func (a adapter) invoke(ctx context.Context, event json.RawMessage) (io.Reader, error) {
	front, err := frontEndOf(event, a.streams)
	if err != nil {
		return nil, err
	}
	r, err := front.request(platform.With(ctx, platform.Platform{Function: true, Buffered: !front.streams}), event)
	if err != nil {
		return nil, err
	}
	if front.streams {
		w := newStreamed(front)
		go func() { w.end(a.serve(w, r, front)) }()
		return <-w.begun, nil
	}
	w := newBuffered(front)
	if a.serve(w, r, front) != nil && w.overflow == nil {
		w.fail(http.StatusInternalServerError, failedUnexpectedly)
	}
	return w.payload()
}

// serve runs the handler within the nearest time limit. A panic, which would end the process, becomes an error.
func (a adapter) serve(w http.ResponseWriter, r *http.Request, front frontEnd) (err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			err = http.ErrAbortHandler
		default:
			a.log.Error("a request panicked", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = errors.New(failedUnexpectedly)
		}
	}()
	limit, limitedBy := front.timeout, front.name
	if !strings.Contains(r.Header.Get("Accept"), sse.ContentType) && front.idleTimeout > 0 {
		limit = front.idleTimeout // only a stream can be kept alive
	}
	left := limit - front.waited
	if deadline, ok := r.Context().Deadline(); ok && (limit == 0 || time.Until(deadline) < left) {
		left = time.Until(deadline)
		limit, limitedBy = left, "its Lambda function"
	}
	if limit != 0 {
		ctx, cancel := context.WithTimeoutCause(r.Context(), withMargin(left), &platform.Cutoff{
			When:   fmt.Sprintf("when the gateway was about to reach the time limit of %s (%v)", limitedBy, limit.Round(time.Second)),
			Advice: "Ask for less at a time.",
		})
		defer cancel()
		r = r.WithContext(ctx)
	}
	a.handler.ServeHTTP(w, r)
	return nil
}

// withMargin leaves time to notify the upstream, the store and the client.
func withMargin(limit time.Duration) time.Duration { return limit - min(3*time.Second, limit/3) }
