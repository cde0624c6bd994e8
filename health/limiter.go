package health

import (
	"context"
	"sync"
	"time"
)

// limiter limits how many jobs run at a time. A job that takes longer than maxHold
// frees its slot and keeps running, so hung upstreams do not delay the others.
type limiter struct {
	slots   chan struct{}
	maxHold time.Duration
}

// run waits for a slot and runs the job, unless ctx ends first.
func (l limiter) run(ctx context.Context, job func()) {
	select {
	case l.slots <- struct{}{}:
	case <-ctx.Done():
		return
	}
	free := sync.OnceFunc(func() { <-l.slots })
	defer free()
	defer time.AfterFunc(l.maxHold, free).Stop()
	job()
}
