package dispatch

import (
	"cmp"
	"context"
	"time"
)

// wait holds the call until the upstream is back. It fails if the time is up, or if the client no longer wants the call.
func (j *journey) wait(ctx context.Context) error {
	c, began := j.call, time.Now()
	j.call.Upstream.FirstTried = cmp.Or(c.Upstream.FirstTried, j.layer.registry.Now())
	ctx, stop := c.WhileWanted(ctx)
	defer stop()
	// However often the upstream goes away, one call waits no longer than for one outage.
	ctx, cancel := context.WithTimeoutCause(ctx, c.Upstream.HoldTimeout-j.waited, overdue(c.Upstream.Upstream))
	defer cancel()

	j.leaveQueue()
	w := newWaiter(c)
	leave, err := j.layer.join(c.Upstream.Upstream, w)
	if err != nil {
		return err
	}
	j.leave = leave
	current, err := w.await(ctx, c.Upstream.Upstream)
	j.waited += max(time.Since(began), 1)
	if c.Report != nil {
		c.Report.Waited = j.waited
	}
	if err != nil {
		return err
	}
	j.call = j.call.Reconfigured(current)
	return j.call.StillWanted(ctx)
}

// leaveQueue stops counting the call in its queue, if it has waited in one.
func (j *journey) leaveQueue() {
	if j.leave != nil {
		j.leave()
		j.leave = nil
	}
}
