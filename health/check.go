package health

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// A check renews its lease while it runs, so only that of a dead or frozen scheduler expires.
const leaseTime = 6 * time.Second

// check is one visit to one upstream, under its lease.
type check struct {
	*Scheduler
	subject
	target *registry.Upstream
	// onDemand marks a check that an operator has asked for. It is made whatever
	// the plan says, lists the upstream, and decides nothing about the admin state.
	onDemand bool

	mu    sync.Mutex
	lease state.Lease
	lost  context.CancelCauseFunc
}

// Check checks and lists an upstream now, in place of any check that is under
// way. If the upstream fails it, the error is an *upstream.Error.
func (s *Scheduler) Check(ctx context.Context, target *registry.Upstream) error {
	_, err := (&check{Scheduler: s, target: target, onDemand: true}).run(ctx)
	return err
}

// run takes the lease, does what is due and stores the result. It reports whether it contacted the upstream.
func (c *check) run(ctx context.Context) (contacted bool, err error) {
	now := c.Now()
	c.lease = state.Lease{Key: c.target.Key, Holder: rand.Text(), Until: now.Add(leaseTime)}
	status, err := c.Store.ClaimCheck(ctx, c.lease, now, c.onDemand)
	if err != nil {
		return false, err
	}
	c.subject = subject{c.target.Upstream, c.target.Effective(status)}
	c.target.Tracker.Learn(status, now)
	ctx, c.lost = context.WithCancelCause(ctx)
	defer c.lost(nil)
	if at, planned := c.nextRefresh(); planned && !now.Before(at) {
		c.refreshToken(ctx)
	}

	next, planned := c.nextCheck(now)
	switch {
	case c.onDemand:
	case !planned || now.Before(next):
		return false, c.finish(ctx, state.CheckResult{})
	case c.vouchedFor(now):
		return false, c.finish(ctx, c.passed(c.Circuit.LastSuccess, c.Record.Latency, nil))
	}
	return true, c.contact(ctx, now)
}

// insisting lets a check try a new token before it finds the credentials dead. One on the ladder has reconsidered them already.
func (c *check) insisting(ctx context.Context) context.Context {
	if c.Record.Connection == state.NeedsReauth || !c.Now().Before(c.Token.FutileUntil) {
		return ctx
	}
	return oauth.Insist(ctx)
}

func (c *check) refreshToken(ctx context.Context) {
	defer clock.Every(leaseTime/3, func() { c.renew(ctx) })()
	c.target.Credential.SignIn.Refresh(ctx)
}

// contact probes the upstream. A new session replaces the old only once it has
// worked and been stored, and whichever is left over is ended.
func (c *check) contact(ctx context.Context, began time.Time) (err error) {
	p := &probe{target: c.target, record: c.Record, side: c.CheckSession, advance: func(phase state.Connection) { c.advance(ctx, phase) }}
	if c.onDemand || c.syncDue(began) || !c.Record.Connection.Connected() {
		if p.known, err = c.target.Catalogue.Get(ctx, c.Catalogue.Revision); err != nil {
			return errors.Join(err, c.finish(ctx, state.CheckResult{}))
		}
	}
	if c.target.Credential.SignIn != nil && c.Record.Connection == state.NeedsReauth {
		if err := c.target.Credential.SignIn.Reconsider(ctx); err != nil {
			return errors.Join(err, c.finish(ctx, state.CheckResult{}))
		}
	}
	stopRenewing := clock.Every(leaseTime/3, func() { c.renew(ctx) })
	failure := p.run(c.insisting(ctx), c.Sleep)
	finding, err := c.conclude(ctx, p, began, upstream.AsError(failure))
	stopRenewing()
	if err == nil {
		err = c.finish(ctx, finding)
	}
	switch {
	case !p.opened:
	case err == nil && finding.CheckSession != nil:
		c.target.Client().EndSession(ctx, c.CheckSession)
	default:
		c.target.Client().EndSession(ctx, p.side)
	}
	if err != nil {
		return err
	}
	return failure
}

// conclude turns how a probe ended into what is to be stored.
func (c *check) conclude(ctx context.Context, p *probe, began time.Time, e *upstream.Error) (f state.CheckResult, err error) {
	switch {
	case e == nil:
		if f = c.passed(c.Now(), p.latency, p.listed); p.opened {
			f.CheckSession = &p.side
		}
		if p.listed != nil {
			f.Record.Partial = p.unlisted != nil
		}
		if e := p.unlisted; e != nil {
			f.Error = &state.Event{Type: state.CheckFailed, Class: string(e.Reason()), Message: "The upstream " + e.Description + "."}
		}
	case e.Fault == upstream.Abandoned:
		return f, nil // which leaves it due
	default:
		f = c.failed(began, c.Now(), e, p.reached)
	}
	if to := f.Record.Connection; to != c.Record.Connection {
		if err := c.phase().CheckMove(to); err != nil {
			return f, fmt.Errorf("record a check: %w", err)
		}
	}
	switch {
	case c.onDemand:
	case e == nil && c.Admin.State == state.AutoDisabled:
		err = c.move(&f, state.Enable, "", "Enabled again, since a check has passed and auto_recover is on.")
	case e != nil && c.silentTooLong(*f.Record):
		err = c.disableUnlessWidespread(ctx, &f)
	}
	return f, err
}

func (c *check) disableUnlessWidespread(ctx context.Context, f *state.CheckResult) error {
	all, err := c.recentSurvey(ctx, f.SilentSince)
	if err != nil {
		return err
	}
	current := make([]subject, 0, len(all))
	for _, s := range all {
		if s.Name == c.Name {
			s.Record = *f.Record
		}
		current = append(current, s)
	}
	if !widespread(current, f.SilentSince) {
		return c.disable(f)
	}
	// Its time starts again, or the last to notice that the network is back would be disabled.
	f.Record.Silence.ExcusedAt = f.Record.CheckedAt
	c.target.Log.Warn("not auto-disabling: most upstreams are failing, which points at the gateway's own network")
	return nil
}

// phase is the connection state that the check has reached.
func (c *check) phase() state.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease.Phase != "" {
		return c.lease.Phase
	}
	return c.Record.Connection
}

// advance goes on to an in-progress state, where the connection's machine has
// that move. One that is connected has none, and is repaired without leaving its state.
func (c *check) advance(ctx context.Context, to state.Connection) {
	if from := c.phase(); from == to || from.CheckMove(to) != nil {
		return
	}
	c.mu.Lock()
	c.lease.Phase = to
	c.mu.Unlock()
	c.renew(ctx)
}

// renew extends the lease, and ends the check if it has been lost.
func (c *check) renew(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Now()
	c.lease.Until = now.Add(leaseTime)
	if err := c.Store.RenewCheck(ctx, c.lease, now); errors.Is(err, state.ErrOvertaken) {
		c.lost(err)
	}
}

func (c *check) finish(ctx context.Context, f state.CheckResult) error {
	if status, _ := c.target.Status(); status.Token.Grant == c.Token.Grant {
		c.Token = status.Token // it may have been refreshed meanwhile
	}
	return c.Store.FinishCheck(ctx, c.lease, c.planning(f, c.Now()))
}
