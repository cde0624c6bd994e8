package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// check does the work that is due for one upstream, under a lease.
type check struct {
	*Scheduler
	upstreamState
	u *registry.Upstream
	// onDemand marks a check that an operator has asked for. It runs even if it is not
	// due, always lists the upstream, and never changes the admin state.
	onDemand bool

	// lease is nil until it has been claimed.
	lease *checkLease
}

// Check checks and lists an upstream now, and takes over from any check in
// progress. If the upstream fails the check, the error is an *upstream.Error.
func (s *Scheduler) Check(ctx context.Context, u *registry.Upstream) error {
	_, err := (&check{Scheduler: s, u: u, onDemand: true}).run(ctx)
	return err
}

// run takes the lease, does what is due and stores the result. It reports whether it contacted the upstream.
func (c *check) run(ctx context.Context) (contacted bool, err error) {
	held := lease.New(leaseTime, c.Now)
	now, until := held.Term()
	claim := state.Lease{Key: c.u.Key, Holder: held.Holder, Until: until}
	status, err := c.Store.ClaimCheck(ctx, claim, now, c.onDemand)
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
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.lease = &checkLease{store: c.Store, lease: held, before: c.Record.Connection, cancel: cancel, claim: claim}
	if at, planned := c.nextRefresh(); planned && !now.Before(at) {
		stopRenewing := c.lease.keepAlive(ctx)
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
		return false, c.finish(ctx, c.passed(c.Circuit.LastSuccess, c.lastObservations()))
	}
	return true, c.contact(ctx, now)
}

// contact probes the upstream and stores the result. A new session replaces the
// old one only after it has worked and been stored. The other session is ended.
func (c *check) contact(ctx context.Context, began time.Time) (err error) {
	ctx, account := c.Roster.Memory.Open(ctx, string(c.u.Key))
	defer account.Close()
	p := &probe{u: c.u, endpoint: c.u.Pool.Endpoints()[0], status: c.Status, sleep: c.Sleep, advance: func(phase state.Connection) { c.lease.advance(ctx, phase) }}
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
	stopRenewing := c.lease.keepAlive(ctx)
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
	ended := false
	if replicas == nil {
		ended = c.endSessionUnlessKept(ctx, p, &result)
	} else {
		c.finishReplicas(ctx, began, p, replicas, &result)
	}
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

// endSessionUnlessKept ends the probe's session, unless the next check is to use it. It is called before the lease ends,
// because a client of an upstream that allows one session waits for the lease, and then opens its own.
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

// keepsSession reports whether the session is kept for the next check. It always is if all clients share it. It is not if the
// upstream allows only one session, or if the session is a process and the upstream has finished starting.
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
		if err := c.lease.phase().CheckMove(to); err != nil {
			return result, fmt.Errorf("record a check: %w", err)
		}
	}
	switch {
	case c.onDemand:
		return result, nil
	case e == nil && c.Admin.State == state.AutoDisabled:
		err = c.changeAdminState(&result, state.Enable, "", "Enabled again, since a check has passed and auto_recover is on.")
	case e != nil && c.silentTooLong(*result.Record):
		err = c.disableUnlessWidespread(ctx, &result)
	}
	return result, err
}

// finish stores the result and the time of the next check, and gives up the lease.
func (c *check) finish(ctx context.Context, result state.CheckResult) error {
	if status, _ := c.u.Status(); status.Token.Grant == c.Token.Grant {
		c.Token = status.Token // the token may have been refreshed meanwhile
	}
	return c.Store.FinishCheck(ctx, c.lease.claim, c.withNextDue(result, c.Now()))
}
