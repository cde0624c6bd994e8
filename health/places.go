package health

import (
	"context"
	"sync"
	"time"
)

// places paces jobs. Only so many run at a time, but one that takes long gives
// up its place and goes on, so hung upstreams hold up no other.
type places struct {
	taken    chan struct{}
	patience time.Duration
}

func newPlaces(n int, patience time.Duration) places { return places{make(chan struct{}, n), patience} }

// run waits for a place and runs the job, unless ctx ends first.
func (p places) run(ctx context.Context, job func()) {
	select {
	case p.taken <- struct{}{}:
	case <-ctx.Done():
		return
	}
	leave := sync.OnceFunc(func() { <-p.taken })
	defer leave()
	defer time.AfterFunc(p.patience, leave).Stop()
	job()
}
