// Package clock waits and repeats. Like every timeout in the gateway it uses
// package time, so a test in a testing/synctest bubble does not have to wait.
package clock

import (
	"context"
	"sync"
	"time"
)

// Every calls f at each interval until stop is called. No goroutine runs
// between the calls, and stop waits for a call in progress.
func Every(interval time.Duration, f func()) (stop func()) {
	r := &repeater{interval: interval, f: f}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(interval, r.fire)
	return r.stop
}

type repeater struct {
	interval time.Duration
	f        func()
	mu       sync.Mutex
	timer    *time.Timer // nil once it has been stopped
}

func (r *repeater) fire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.f()
		r.timer.Reset(r.interval)
	}
}

func (r *repeater) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer, r.f = nil, nil // the runtime may keep a stopped timer for long, and f may refer to a large message
	}
}

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Poll calls done until it returns true, waiting 5 ms at first and up to 250 ms
// later on. If ctx ends first, it returns the cause.
func Poll(ctx context.Context, done func() bool) error {
	const first, longest = 5 * time.Millisecond, 250 * time.Millisecond
	for wait := first; !done(); wait = min(2*wait, longest) {
		if err := Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}
