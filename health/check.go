package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// A check renews its lease while it runs, so only the lease of a dead or frozen scheduler expires.
const leaseTime = 6 * time.Second

// check does the work that is due for one upstream, under a lease.
type check struct {
	*Scheduler
	upstreamState
	u *registry.Upstream
	// onDemand marks a check that an operator has asked for. It runs even if it is not
	// due, always lists the upstream, and never changes the admin state.
	onDemand bool

	lease  lease.Lease
	cancel context.CancelCauseFunc
	mu     sync.Mutex  // orders the changes and renewals of claim
	claim  state.Lease // the lease as it is sent to the store
}

// Check checks and lists an upstream now, and takes over from any check in
// progress. If the upstream fails the check, the error is an *upstream.Error.
func (s *Scheduler) Check(ctx context.Context, u *registry.Upstream) error {
	_, err := (&check{Scheduler: s, u: u, onDemand: true}).run(ctx)
	return err
}

// run takes the lease, does what is due and stores the result. It reports whether it contacted the upstream.
func (c *check) run(ctx context.Context) (contacted bool, err error) {
	c.lease = lease.New(leaseTime, c.Now)
	now, until := c.lease.Term()
	c.claim = state.Lease{Key: c.u.Key, Holder: c.lease.Holder, Until: until}
	status, err := c.Store.ClaimCheck(ctx, c.claim, now, c.onDemand)
	if err != nil {
		return false, err
	}
	c.upstreamState = upstreamState{c.u.Upstream, c.u.Effective(status)}
	c.u.Tracker.Learn(status, now)
	if c.u.Replicated() {
		statuses, err := c.Roster.Statuses(ctx, c.u)
		if err != nil {
			return false, err
		}
		c.Status = statuses[0]
	}
	ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	if at, planned := c.nextRefresh(); planned && !now.Before(at) {
		stopRenewing := c.keepLease(ctx)
		c.u.Credentials.SignIn.Refresh(ctx)
		stopRenewing()
	}

	next, planned := c.nextCheck(now)
	switch {
	case c.onDemand:
		return true, c.contact(ctx, now)
	case !planned || now.Before(next):
		return false, c.finish(ctx, state.CheckResult{})
	case c.provenByRecentCall(now):
		return false, c.finish(ctx, c.passed(c.Circuit.LastSuccess, c.lastFindings()))
	}
	return true, c.contact(ctx, now)
}

// contact probes the upstream and stores the result. A new session replaces the
// old one only after it has worked and been stored. The other session is ended.
func (c *check) contact(ctx context.Context, began time.Time) (err error) {
	ctx, room := c.Roster.Memory.Open(ctx, string(c.u.Key))
	defer room.Close()
	p := &probe{u: c.u, endpoint: c.u.Pool.Endpoints()[0], status: c.Status, sleep: c.Sleep, advance: func(phase state.Connection) { c.advance(ctx, phase) }}
	if c.onDemand || c.syncDue(began) || !c.Record.Connection.Connected() {
		if p.known, err = c.u.Catalogue.Get(ctx, c.Catalogue.Revision); err != nil {
			return errors.Join(err, c.finish(ctx, state.CheckResult{}))
		}
	}
	probeCtx, signIn, rejected := ctx, c.u.Credentials.SignIn, c.Record.Connection == state.NeedsReauth
	if rejected && signIn != nil {
		if err := signIn.ClearRefusal(ctx); err != nil {
			return errors.Join(err, c.finish(ctx, state.CheckResult{}))
		}
	} else if !rejected && c.Now().Before(c.Token.NoRefreshUntil) {
		probeCtx = oauth.ForceRefreshOnce(ctx) // try a new token before declaring the credentials dead
	}
	stopRenewing := c.keepLease(ctx)
	if wait := min(c.RelistAt.Add(state.RelistGap).Sub(began), state.RelistGap); wait > 0 {
		_ = c.Sleep(ctx, wait) // changes within that time are not reported again. The probe notices if ctx has ended
	}
	var (
		replicas []*replicaProbe
		failure  error
	)
	if c.u.Replicated() {
		p, replicas, failure = c.probeReplicas(probeCtx, *p)
	} else {
		failure = p.run(probeCtx)
	}
	result, err := c.conclude(ctx, p, began, upstream.AsError(failure))
	if replicas != nil {
		c.finishReplicas(ctx, began, p, replicas, &result)
	}
	ended := replicas == nil && c.endSessionUnlessKept(ctx, p, &result)
	stopRenewing()
	if err == nil {
		err = c.finish(ctx, result)
	}
	if err != nil {
		result.CheckSession = nil
	}
	if replicas == nil {
		c.retireSession(ctx, p, result, ended)
	}
	return cmp.Or(err, failure)
}

// endSessionUnlessKept is called before the lease ends, so that a client that waits for that finds the place free.
func (c *check) endSessionUnlessKept(ctx context.Context, p *probe, result *state.CheckResult) (ended bool) {
	if !result.Passed || p.habits.Borrowed || p.session.Version.Modern() || c.keepsSession(*result.Record) {
		return false
	}
	p.client().EndSession(ctx, p.session)
	result.Record.SessionEnded = true
	return true
}

// retireSession ends the earlier session if a new one has been stored, and otherwise the new one.
func (c *check) retireSession(ctx context.Context, p *probe, stored state.CheckResult, ended bool) {
	switch old, replaced := p.status.CheckSession, stored.CheckSession != nil; {
	case replaced && !p.status.Record.SessionEnded && old.ID != p.session.ID:
		p.client().EndSession(ctx, old)
	case !replaced && p.opened && !ended:
		p.client().EndSession(ctx, p.session)
	}
}

// keepsSession reports whether the checks keep their session for the next one. They do not if it
// would cost a process or a client's place, unless the upstream is still starting or all clients share that session.
func (c *check) keepsSession(r state.Record) bool {
	switch {
	case c.SessionMode == config.Shared:
		return true
	case c.OneSession:
		return false
	default:
		return !c.startsProcess(r) || stillStarting(r)
	}
}

// conclude turns the outcome of a probe into the result to store.
func (c *check) conclude(ctx context.Context, p *probe, began time.Time, e *upstream.Error) (result state.CheckResult, err error) {
	if e != nil && e.CausedByGateway() {
		return result, nil // the upstream stays due
	}
	result = c.resultOf(p, began, c.Now(), e)
	if to := result.Record.Connection; to != c.Record.Connection {
		if err := c.phase().CheckMove(to); err != nil {
			return result, fmt.Errorf("record a check: %w", err)
		}
	}
	switch {
	case c.onDemand:
		return result, nil
	case e == nil && c.Admin.State == state.AutoDisabled:
		err = c.move(&result, state.Enable, "", "Enabled again, since a check has passed and auto_recover is on.")
	case e != nil && c.silentTooLong(*result.Record):
		err = c.disableUnlessWidespread(ctx, &result)
	}
	return result, err
}

func (c *check) disableUnlessWidespread(ctx context.Context, result *state.CheckResult) error {
	all, err := c.recentStates(ctx, result.SilentSince)
	if err != nil {
		return err
	}
	all = slices.Clone(all)
	if i := slices.IndexFunc(all, func(s upstreamState) bool { return s.Name == c.Name }); i >= 0 {
		all[i].Record = *result.Record
	}
	if !widespread(all, result.SilentSince) {
		return c.disable(result)
	}
	// Restart the outage's clock. Otherwise the last upstream to be checked after the network's return would be disabled.
	result.Record.Silence.ExcusedAt = result.Record.CheckedAt
	c.u.Log.Warn("not auto-disabling: most upstreams are failing, which points at the gateway's own network")
	return nil
}

// phase returns the connection state that the check has reached.
func (c *check) phase() state.Connection { return cmp.Or(c.claim.Phase, c.Record.Connection) }

// advance moves to an in-progress state, if the state machine allows that move. It allows
// none for a connected upstream, which therefore keeps its state while it is reconnected.
func (c *check) advance(ctx context.Context, to state.Connection) {
	c.mu.Lock() // the probes of several replicas advance at once
	from := c.phase()
	moves := from != to && from.CheckMove(to) == nil
	if moves {
		c.claim.Phase = to
	}
	c.mu.Unlock()
	if moves {
		now, until := c.lease.Term()
		c.renew(ctx, now, until)
	}
}

func (c *check) keepLease(ctx context.Context) (stop func()) {
	return c.lease.KeepAlive(func(now, until time.Time) { c.renew(ctx, now, until) })
}

// renew extends the lease, and cancels the check if the lease has been lost.
func (c *check) renew(ctx context.Context, now, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claim.Until = until
	if err := c.Store.RenewCheck(ctx, c.claim, now); errors.Is(err, state.ErrOvertaken) {
		c.cancel(err)
	}
}

func (c *check) finish(ctx context.Context, result state.CheckResult) error {
	if status, _ := c.u.Status(); status.Token.Grant == c.Token.Grant {
		c.Token = status.Token // the token may have been refreshed meanwhile
	}
	return c.Store.FinishCheck(ctx, c.claim, c.withNextDue(result, c.Now()))
}
