package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	longestCall = 30 * time.Minute
	// resumeGrace is for an upstream to send what it has kept while the client was away.
	resumeGrace = 2 * time.Second
	never       = time.Duration(math.MaxInt64)
)

// errClientTooSlow ends a call whose time ran out while the upstream was waiting for the client.
var errClientTooSlow = errors.New("the time ran out while waiting for the client")

// watchdog ends a call that takes too long in all, or is silent for too long.
type watchdog struct {
	total, silence time.Duration
	// setting names what total comes from.
	setting string
	// asking reports whether the client owes the upstream an answer, and how long ago it last gave one.
	asking func() (open bool, sinceAnswer time.Duration)
	cancel context.CancelCauseFunc

	began   time.Time
	heard   atomic.Int64 // when the upstream was last heard, as time since began
	writing atomic.Bool

	mu    sync.Mutex
	timer *time.Timer // nil once the limits are lifted
}

func (c *call) startWatchdog(ctx context.Context) (context.Context, *watchdog) {
	w := &watchdog{total: longestCall, silence: never, setting: "the limit for any call", began: time.Now()}
	switch method := c.message.Method; {
	case method.IsHandshake(), method == wire.Listen, c.message.Kind != wire.Request:
		w.total, w.setting = orNever(c.target.ConnectTimeout), "connect_timeout"
	case method.IsListing():
		w.total, w.setting = orNever(c.target.ListTimeout), "list_timeout"
	default:
		w.silence = orNever(c.target.CallTimeout)
	}
	ctx, w.cancel = context.WithCancelCause(ctx)
	if c.asking != nil {
		w.asking = func() (bool, time.Duration) { return c.asking(ctx) }
	} else if c.session != nil && c.message.Kind == wire.Request {
		// A question may go out on another stream, and its answer come in, at other instances.
		id := c.message.ID
		w.asking = func() (bool, time.Duration) {
			_ = c.session.Reload(ctx) // if that fails, what is known has to do
			record := c.session.Record()
			return record.Notes.AwaitsAnswer(record.Upstream.Generation, id, c.asksSince()), c.gateway.Now().Sub(record.Notes.LastAnswer(id))
		}
	}
	spent := max(min(c.silentFor, w.silence-resumeGrace), 0)
	w.heard.Store(int64(-spent))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(min(w.total, w.silence-spent), w.check)
	return ctx, w
}

// asksSince is the earliest that a question can belong to this call.
func (c *call) asksSince() time.Time {
	if c.resumed {
		return c.began.Add(-longestCall)
	}
	return c.began
}

func orNever(limit time.Duration) time.Duration {
	if limit == 0 {
		return never
	}
	return limit
}

// progress records that the upstream has sent something.
func (w *watchdog) progress() { w.heard.Store(int64(time.Since(w.began))) }

// pause stops the count of silence while the gateway is writing to the client, or healing.
func (w *watchdog) pause() (resume func()) {
	w.writing.Store(true)
	return w.resume
}

func (w *watchdog) resume() {
	w.progress()
	w.writing.Store(false)
}

// watching counts the waits for the rest of a large answer as silence again.
func (w *watchdog) watching(rest io.Reader) io.Reader { return watchedRest{rest, w} }

type watchedRest struct {
	rest  io.Reader
	watch *watchdog
}

func (r watchedRest) Read(p []byte) (int, error) {
	r.watch.resume()
	defer r.watch.pause()
	return r.rest.Read(p)
}

// lift removes the limits.
func (w *watchdog) lift() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

// stop releases the watchdog and its context.
func (w *watchdog) stop() {
	w.lift()
	w.cancel(nil)
}

// check runs when a limit may have been reached.
func (w *watchdog) check() {
	quiet, clientsTurn := w.quiet()
	elapsed := time.Since(w.began)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.timer == nil:
	case elapsed >= w.total && clientsTurn:
		w.cancel(errClientTooSlow)
	case elapsed >= w.total:
		w.cancel(upstream.Overdue(w.total, w.setting))
	case quiet >= w.silence:
		w.cancel(upstream.TimedOut(fmt.Sprintf("sent nothing for %v (call_timeout)", w.silence)))
	default:
		w.timer.Reset(min(w.total-elapsed, w.silence-quiet))
	}
}

// quiet returns for how long it has been the upstream's turn to speak.
func (w *watchdog) quiet() (d time.Duration, clientsTurn bool) {
	sinceAnswer := never
	if w.asking != nil {
		clientsTurn, sinceAnswer = w.asking()
	}
	if clientsTurn || w.writing.Load() {
		return 0, true
	}
	return min(max(sinceAnswer, 0), time.Since(w.began)-time.Duration(w.heard.Load())), false
}
