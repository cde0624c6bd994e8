package platform

import (
	"context"
	"errors"
	"sync/atomic"
)

// Cutoff is the cause with which to end a request that the gateway can no longer
// wait for, though its client still could.
type Cutoff struct {
	// When completes the sentence "The upstream had not answered ...".
	When   string
	Advice string
}

func (c *Cutoff) Error() string { return "no answer had come " + c.When }

// AsCutoff returns the *Cutoff in err's chain, or nil.
func AsCutoff(err error) *Cutoff {
	cutoff, _ := errors.AsType[*Cutoff](err)
	return cutoff
}

// ErrShutdown ends the streams of an instance that is shutting down, and later the calls that outlast its drain.
var ErrShutdown = &Cutoff{When: "when this gateway instance shut down", Advice: "Try again."}

// Drain tells the streams that never end by themselves that the instance is shutting down.
type Drain struct {
	ctx       context.Context
	begin     context.CancelFunc
	announced atomic.Bool
}

// NewDrain returns a drain that has not begun.
func NewDrain() *Drain {
	d := new(Drain)
	d.ctx, d.begin = context.WithCancel(context.Background())
	return d
}

// Announce says that the drain is about to begin, so that load balancers can turn to other instances first.
func (d *Drain) Announce() { d.announced.Store(true) }

// Announced reports whether Announce has been called.
func (d *Drain) Announced() bool { return d.announced.Load() }

// Begin ends the streams. Calls go on.
func (d *Drain) Begin() { d.begin() }

// Until returns a context that also ends, with ErrShutdown, when the drain begins.
func (d *Drain) Until(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(d.ctx, func() { cancel(ErrShutdown) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}
