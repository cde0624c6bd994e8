package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// A refresh ends well before its lease, which leaves time to store its result.
	refreshTime = 20 * time.Second
	leaseTime   = 25 * time.Second
	// soonestRefresh keeps tokens that hardly last from being refreshed without a pause.
	soonestRefresh = 5 * time.Second
	firstPoll      = 10 * time.Millisecond
)

var refreshBackoff = breaker.Backoff{First: 2 * time.Second, Max: 30 * time.Second}

// Refresh gets the next token ahead of time, unless another instance has. How that went is stored.
func (s *SignIn) Refresh(ctx context.Context) {
	if r, err := s.known(); err == nil && s.renewable(r) && !s.Now().Before(r.RefreshAt) {
		_, _ = s.renew(ctx, r, false)
	}
}

// Reconsider gives credentials that were found dead another chance.
func (s *SignIn) Reconsider(ctx context.Context) error {
	r, err := s.known()
	if err != nil {
		return nil //nolint:nilerr // the next request says so
	}
	return s.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed := r.Refusal != "" || r.Spent || !r.FutileUntil.IsZero()
		r.Refusal, r.Spent, r.FutileUntil = "", false, time.Time{}
		return changed
	})
}

// renew returns the record with the token that follows that of stale, which the upstream may have rejected.
// Of all who need one, on any instance, one asks for it and the rest wait. The error is an *upstream.Error.
func (s *SignIn) renew(ctx context.Context, stale record, rejected bool) (record, error) {
	const slow = "its refresh is taking too long"
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return stale, issuerAway(slow)
	}
	s.Flush(ctx)
	over := func(r record) bool { return r.Serial > stale.Serial || !s.renewable(r) }
	due := func(r record) bool { return !over(r) && (r.RefreshError == "" || !s.Now().Before(r.RefreshAt)) }
	r, _ := s.known()
	for holder, wait := rand.Text(), firstPoll; due(r); wait = min(2*wait, fleet.CacheTTL) {
		now := s.Now()
		t, granted, err := s.Store.ClaimToken(ctx, s.Key, holder, now, now.Add(leaseTime))
		if err != nil {
			return stale, issuerAway("none is refreshed while the gateway's store is away")
		}
		s.Tracker.LearnToken(t)
		switch r, err = s.current(t); {
		case granted && err == nil && due(r):
			r = s.exchange(ctx, r, holder, rejected)
		case granted:
			_, _, _ = s.Store.ClaimToken(ctx, s.Key, holder, now, now) // or else the lease expires
		case due(r) && clock.Sleep(ctx, wait) != nil:
			return stale, issuerAway(slow)
		}
		if granted {
			break
		}
	}
	if !over(r) {
		return r, issuerAway(cmp.Or(r.RefreshError, "its stored sign-in cannot be read"))
	}
	return r, nil
}

func issuerAway(why string) error {
	return &upstream.Error{Fault: upstream.IssuerUnavailable, Description: "needs a token that cannot be had for now (" + why + ")"}
}

// exchange asks for the next token under the lease, and stores the outcome. It does not stop
// for its caller, since a refresh token that has been spent cannot be spent again.
func (s *SignIn) exchange(ctx context.Context, r record, holder string, rejected bool) record {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTime)
	defer cancel()
	g, issued, err := s.next(ctx, r)
	if err == nil {
		n := &renewal{previous: r.Token, holder: holder, grant: g, issued: issued, at: s.Now(), credentials: s.credentials}
		s.minted.Store(&issued.Access)
		s.unsaved.Store(n)
		s.Flush(ctx)
		n.apply(&r)
		return r
	}
	serial := r.Serial
	note := func(r *record, c *state.TokenChange) bool {
		if c.Holder = holder; r.Serial == serial {
			s.failed(r, c, err, rejected)
		}
		return true
	}
	_ = s.update(ctx, r.Token, note) // or else the lease expires, and holds the next try back until then
	note(&r, &state.TokenChange{At: s.Now()})
	return r
}

// next asks the issuer for the token that follows that of r.
func (s *SignIn) next(ctx context.Context, r record) (g grant, issued Issued, err error) {
	if g = r.grant; s.machine() && (g.Server.TokenURL == "" || r.Credentials != s.credentials) {
		if g, err = s.explore(ctx, r); err == nil {
			g.Client, err = s.configured(g.Server, r.Registered)
		}
		if err != nil {
			return g, issued, err
		}
	}
	if s.machine() {
		issued, err = s.redeem(ctx, g, g.machineForm())
		return g, issued, err
	}
	issued, err = s.redeem(ctx, g, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.Refresh}})
	issued.Refresh = cmp.Or(issued.Refresh, r.Refresh)
	return g, issued, err
}

func (g grant) machineForm() url.Values {
	if len(g.Scopes) == 0 {
		return url.Values{}
	}
	return url.Values{"scope": {strings.Join(g.Scopes, " ")}}
}

// failed notes a refresh that brought no token. Only the issuer's own refusal is a reason to sign in again.
func (s *SignIn) failed(r *record, c *state.TokenChange, err error, rejected bool) {
	e, _ := errors.AsType[*Error](err)
	if e == nil {
		e = &Error{Message: err.Error(), Lasting: errors.Is(err, ErrNotOffered)}
	}
	c.Error = &state.Event{Type: state.RefreshFailed, Class: string(reason.Unreachable), Message: "The token could not be refreshed: " + e.Message + "."}
	if !e.Lasting {
		r.RefreshAt, r.RefreshError = c.At.Add(refreshBackoff.Wait(r.RefreshFailures)), e.Message
		r.RefreshFailures++
		return
	}
	r.Spent = rejected || s.lacking(*r)
	r.Refusal, r.Credentials, r.RefreshAt, r.RefreshError, r.RefreshFailures = e.Message, s.credentials, time.Time{}, "", 0
	c.Error.Class, c.Wake = string(reason.NeedsReauth), r.Spent
	if e.Code == invalidScope {
		r.Wanted = nil
	}
	if e.Code == invalidClient && r.Registered.Redirect != "" && r.Registered.ID == r.Client.ID {
		r.Registered = client{} // the next login registers anew
	}
}

// renewal is a token that has just been issued, with the previous token that it is to replace.
type renewal struct {
	previous    state.Token
	holder      string
	grant       grant
	issued      Issued
	at          time.Time
	credentials string
}

// apply puts the token in place, unless the sign-in has been replaced meanwhile.
func (n *renewal) apply(r *record) bool {
	if r.Serial != n.previous.Serial {
		return false
	}
	r.take(n.grant, n.issued, n.at, true)
	if r.Credentials = n.credentials; r.Registered.ID == "" {
		r.Registered = n.grant.Client
	}
	return true
}

// take puts a new token in place, and plans its refresh for when three quarters of its life are over.
func (r *record) take(g grant, issued Issued, at time.Time, refreshable bool) {
	r.grant, r.Access, r.Refresh = g, issued.Access, issued.Refresh
	r.Token = state.Token{
		Grant: r.Grant, ReconnectAt: r.ReconnectAt, Serial: r.Serial + 1, Held: issued.Access != "", Refreshable: refreshable, Revision: r.Revision, Sealed: r.Sealed,
	}
	if issued.Lifetime > 0 {
		if r.ExpiresAt = at.Add(issued.Lifetime); refreshable {
			r.RefreshAt = at.Add(max(issued.Lifetime/4*3, soonestRefresh))
		}
	}
}

// Flush stores a token that the store was not there to take.
func (s *SignIn) Flush(ctx context.Context) {
	n := s.unsaved.Load()
	if n == nil {
		return
	}
	err := s.update(ctx, n.previous, func(r *record, c *state.TokenChange) bool {
		c.Holder = n.holder
		return n.apply(r)
	})
	if err == nil {
		s.unsaved.CompareAndSwap(n, nil)
	}
}
