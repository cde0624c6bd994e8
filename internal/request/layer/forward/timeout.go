package forward

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

const (
	never = time.Duration(math.MaxInt64)
	// resumeGrace is the least time that an upstream gets to send what it has kept for a client that resumes.
	resumeGrace = 2 * time.Second
)

// limits are how long a call may take in total, and how long the upstream may be silent.
type limits struct {
	total, silence time.Duration
	// setting names where total comes from.
	setting string
	// silentFor is how long the upstream had been silent before the client resumed the call.
	silentFor time.Duration
	// warned is told shortly before a limit is reached, and warning says how long before. Both may be zero.
	warning time.Duration
	warned  interface {
		warn(ctx context.Context, left time.Duration)
	}
}

func limitsFor(c call.Call, now time.Time) limits {
	m, u := c.Message, c.Upstream
	switch {
	case m.Method.IsHandshake(), m.Method == wire.Listen, m.Kind != wire.Request:
		return limits{total: cmp.Or(u.ConnectTimeout, never), silence: never, setting: "connect_timeout"}
	case m.Method.IsListing():
		return limits{total: cmp.Or(u.ListTimeout, never), silence: never, setting: "list_timeout"}
	}
	l := limits{total: call.MaxDuration, silence: cmp.Or(c.CallTimeout(), never), setting: "the limit for any call"}
	if upstreamsession.MayBeSilent(c) {
		l.silence = never
	} else if c.Resumes() {
		lastHeard := time.Unix(upstreamsession.PositionOf(c).LastHeard+1, 0)
		l.silentFor = max(min(now.Sub(lastHeard), l.silence-resumeGrace), 0)
	}
	return l
}

// timeout cancels a call's context when one of its limits is reached. Time does not
// count as silence while the upstream is waiting for the client, or for the gateway.
type timeout struct {
	limits
	ctx    context.Context // the timer has no other way to get it
	cancel context.CancelCauseFunc
	now    func() time.Time

	began     time.Time
	lastHeard atomic.Int64 // as time since began
	paused    atomic.Bool

	mu    sync.Mutex
	timer *time.Timer // nil once the limits are lifted
	asker call.Asker
}

// startTimeout takes the call's asker, which may be nil. now is the clock of the times that the asker returns.
func startTimeout(ctx context.Context, l limits, asker call.Asker, now func() time.Time) (context.Context, *timeout) {
	t := &timeout{limits: l, began: time.Now(), asker: asker, now: now}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.lastHeard.Store(int64(-l.silentFor))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(min(l.total, l.silence-l.silentFor)-l.warning, t.check)
	return t.ctx, t
}

// clientsTurn reports whether a question is open, and how long ago the client last answered one.
func (t *timeout) clientsTurn() (open bool, sinceAnswer time.Duration) {
	t.mu.Lock()
	asker := t.asker
	t.mu.Unlock()
	if asker == nil {
		return false, never
	}
	open, lastAnswer := asker.AwaitsAnswer(t.ctx)
	return open, max(t.now().Sub(lastAnswer), 0)
}

// heard records that the upstream has sent something.
func (t *timeout) heard() { t.lastHeard.Store(int64(time.Since(t.began))) }

// pause stops counting silence while the gateway heals, or writes to the client.
func (t *timeout) pause() (resume func()) {
	t.paused.Store(true)
	return t.resume
}

func (t *timeout) resume() {
	t.heard()
	t.paused.Store(false)
}

// lift removes the limits.
func (t *timeout) lift() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
		t.timer, t.asker, t.warned = nil, nil, nil // the runtime may keep a stopped timer for long, and these refer to the message
	}
}

// stop releases the timer and the context.
func (t *timeout) stop() {
	t.lift()
	t.cancel(nil)
}

// check runs when a limit may have been reached.
func (t *timeout) check() {
	questionOpen, sinceAnswer := t.clientsTurn()
	elapsed, waiting := time.Since(t.began), questionOpen || t.paused.Load()
	silent := min(sinceAnswer, elapsed-time.Duration(t.lastHeard.Load()))
	if waiting {
		silent = 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		return
	}
	switch left := min(t.total-elapsed, t.silence-silent); {
	case elapsed >= t.total && waiting:
		t.cancel(call.ErrClientTooSlow)
	case elapsed >= t.total:
		t.cancel(upstream.Overdue(t.total, t.setting))
	case silent >= t.silence:
		t.cancel(upstream.TimedOut(fmt.Sprintf("sent nothing for %v (call_timeout)", t.silence)))
	case left > t.warning:
		t.timer.Reset(left - t.warning)
	default:
		t.timer.Reset(left)
		go t.warned.warn(t.ctx, t.warning)
	}
}

// timedReader reads the rest of a large answer while the timeout is paused. Each wait for the upstream counts as silence again.
type timedReader struct {
	rest    io.Reader
	timeout *timeout
}

func (r timedReader) Read(p []byte) (int, error) {
	r.timeout.resume()
	defer r.timeout.pause()
	return r.rest.Read(p)
}
