package detach

import (
	"context"
	"fmt"
	"sync"
	"time"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/request/call"
)

const (
	// AliveFor is how long after its last heartbeat a detached call is taken for dead.
	AliveFor = 8 * time.Second
	// maxPerCaller bounds a caller's detached calls on one instance.
	maxPerCaller = 1000
)

// Calls holds an instance's detached calls.
type Calls struct {
	Mail mailbox.Service
	Now  func() time.Time

	mu       sync.Mutex
	detached map[session.Caller]map[*Job]bool
	running  sync.WaitGroup
}

// Job is a call on a goroutine of its own, which does not end with its request.
type Job struct {
	calls *Calls
	call  call.Call
	ctx   context.Context
	// Cancel ends the call.
	Cancel context.CancelCauseFunc
	// ended is guarded by the lock of calls.
	ended bool
}

// NewJob returns a job that has yet to be started. Of ctx it keeps only the values.
func (d *Calls) NewJob(ctx context.Context, c call.Call) *Job {
	j := &Job{calls: d, call: c}
	j.ctx, j.Cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return j
}

// Start has next serve the call, and then calls end with the result.
func (j *Job) Start(next call.Handler, w call.ResponseWriter, end func(context.Context, error)) {
	account := memory.Of(j.ctx)
	account.Retain()
	j.calls.running.Go(func() {
		defer account.Close()
		defer j.forget()
		var err error
		defer func() {
			if cause := recover(); cause != nil { // on this goroutine a panic would end the process
				err = fmt.Errorf("a detached call panicked: %v", cause)
			}
			end(j.ctx, err)
		}()
		err = next.Serve(j.ctx, w, j.call)
	})
}

// Detach must be called before the job's request ends without it. It fails if the caller has too many such calls.
func (j *Job) Detach() error {
	d, name := j.calls, j.call.Client.Caller.Name
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case j.ended:
		return nil
	case len(d.detached[name]) >= maxPerCaller:
		return fmt.Errorf("this caller has left %d calls running", maxPerCaller)
	case d.detached == nil:
		d.detached = map[session.Caller]map[*Job]bool{}
	}
	if d.detached[name] == nil {
		d.detached[name] = map[*Job]bool{}
	}
	d.detached[name][j] = true
	return nil
}

func (j *Job) forget() {
	j.Cancel(nil)
	d, name := j.calls, j.call.Client.Caller.Name
	d.mu.Lock()
	defer d.mu.Unlock()
	j.ended = true
	delete(d.detached[name], j)
	if len(d.detached[name]) == 0 {
		delete(d.detached, name)
	}
}

// Wait returns when all calls have ended, and ends those that outlast ctx. No request may be in flight.
func (d *Calls) Wait(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, jobs := range d.detached {
			for j := range jobs {
				j.Cancel(platform.ErrShutdown)
			}
		}
	})()
	d.running.Wait()
}
