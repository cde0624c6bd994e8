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
	var (
		mu    sync.Mutex
		timer *time.Timer
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			f()
			timer.Reset(interval)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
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
