package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// A refresh ends well before its lease, which leaves time to store its result.
	refreshTimeout = 20 * time.Second
	leaseTime      = 25 * time.Second
	// minRefreshInterval keeps very short-lived tokens from being refreshed without a pause.
	minRefreshInterval = 5 * time.Second
	// maxUnclearAnswers in a row, which take over three minutes, count as a refusal. Some issuers have their own codes for a dead grant.
	maxUnclearAnswers = 10
)

var refreshBackoff = breaker.Backoff{First: 2 * time.Second, Max: 30 * time.Second}

// Refresh gets the next token ahead of time, unless another instance has done so. The outcome is stored.
func (s *SignIn) Refresh(ctx context.Context) {
	if r, err := s.vault.cached(); err == nil && s.renewable(r) && !s.Now().Before(r.RefreshAt) {
		_, _ = s.renew(ctx, r, false)
	}
}

// ClearRefusal gives credentials that were found dead another chance.
func (s *SignIn) ClearRefusal(ctx context.Context) error {
	r, err := s.vault.cached()
	if err != nil {
		return nil //nolint:nilerr // the next request reports the error
	}
	return s.vault.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool {
		changed := r.Refusal != "" || r.Unusable || !r.NoRefreshUntil.IsZero()
		r.Refusal, r.Unusable, r.NoRefreshUntil = "", false, time.Time{}
		return changed
	})
}

// renew returns the record with the token after the stale one, which has expired or been rejected. Of all requests
// that need a token, on any instance, one asks the issuer and the rest wait. The error is an *upstream.Error.
func (s *SignIn) renew(ctx context.Context, stale record, rejected bool) (record, error) {
	const slow = "its refresh is taking too long"
	select {
	case s.refreshLock <- struct{}{}:
		defer func() { <-s.refreshLock }()
	case <-ctx.Done():
		return stale, issuerUnavailable(slow)
	}
	s.Flush(ctx)
	r, openErr := s.vault.cached()
	settled := func() bool { return r.Serial > stale.Serial || !s.renewable(r) }
	due := func() bool { return !settled() && (r.RefreshError == "" || !s.Now().Before(r.RefreshAt)) }
	l := lease.New(leaseTime, s.Now)
	claim := func(now, until time.Time) (bool, error) {
		t, granted, err := s.Store.ClaimToken(ctx, s.Key, l.Holder, now, until)
		if err == nil {
			s.Tracker.LearnToken(t)
			r, openErr = s.vault.openWithUnsaved(t)
		}
		return granted, err
	}
	switch granted, err := l.Acquire(ctx, due, claim); {
	case errors.Is(err, fleet.ErrStoreUnavailable):
		return stale, issuerUnavailable("none is refreshed while the gateway's store is unavailable")
	case err != nil:
		return stale, issuerUnavailable(slow)
	case granted && openErr == nil && due():
		r = s.refreshUnderLease(ctx, r, l.Holder, rejected)
	case granted:
		l.Release(claim)
	}
	if !settled() {
		return r, issuerUnavailable(cmp.Or(r.RefreshError, "its stored sign-in cannot be read"))
	}
	return r, nil
}

func issuerUnavailable(why string) error {
	return &upstream.Error{Fault: upstream.IssuerUnavailable, Description: "needs a token that cannot be had for now (" + why + ")"}
}

// refreshUnderLease asks for the next token, stores the outcome and ends the lease. It
// ignores the cancellation of ctx, since a refresh token may work only once.
func (s *SignIn) refreshUnderLease(ctx context.Context, r record, holder string, rejected bool) record {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	g, issued, err := s.issuer.requestNextToken(ctx, r)
	if err == nil {
		n := &renewal{previous: r.Token, holder: holder, grant: g, issued: issued, at: s.Now(), fingerprint: s.vault.fingerprint}
		s.lastIssued.Store(&issued.Access)
		s.vault.unsaved.Store(n)
		s.Flush(ctx)
		n.apply(&r)
		return r
	}
	serial := r.Serial
	note := func(r *record, c *state.TokenChange) bool {
		c.Holder = holder
		if r.Serial == serial {
			s.recordFailure(r, c, err, rejected)
		}
		return true
	}
	_ = s.vault.update(ctx, r.Token, note) // if this fails, the next try waits until the lease expires
	note(&r, &state.TokenChange{At: s.Now()})
	return r
}

// requestNextToken asks the issuer for the token after the one in r.
func (a authServer) requestNextToken(ctx context.Context, r record) (g grant, issued Issued, err error) {
	g = r.grant
	if !a.usesClientCredentials() {
		issued, err = a.requestToken(ctx, &g, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.Refresh}})
		issued.Refresh = cmp.Or(issued.Refresh, r.Refresh)
		return g, issued, err
	}
	if g.Server.TokenURL == "" || r.Credentials != a.vault.fingerprint {
		if g, err = a.prepareGrant(ctx, r); err != nil {
			return g, issued, err
		}
		if g.Client, err = a.configuredClient(g.Server, r.Registered); err != nil {
			return g, issued, err
		}
	}
	issued, err = a.requestToken(ctx, &g, g.clientCredentialsForm())
	return g, issued, err
}

func (g grant) clientCredentialsForm() url.Values {
	form := url.Values{"grant_type": {"client_credentials"}}
	setParam(form, "scope", strings.Join(g.Scopes, " "))
	return form
}

// recordFailure records a refresh that brought no token. Only the issuer's own refusal is a reason to sign in again.
func (s *SignIn) recordFailure(r *record, c *state.TokenChange, err error, rejected bool) {
	e, _ := errors.AsType[*Error](err)
	if e == nil {
		e = &Error{Message: err.Error(), Permanent: errors.Is(err, ErrNotOffered)}
	}
	c.Error = &state.Event{Type: state.RefreshFailed, Class: string(reason.Unreachable), Message: "The token could not be refreshed: " + e.Message + "."}
	r.UnclearAnswers++
	if !e.unclear {
		r.UnclearAnswers = 0
	}
	if !e.Permanent && r.UnclearAnswers < maxUnclearAnswers {
		r.RefreshAt, r.RefreshError = c.At.Add(refreshBackoff.Wait(r.RefreshFailures)), e.Message
		r.RefreshFailures++
		return
	}
	r.Unusable, r.UnclearAnswers = rejected || s.needsToken(*r), 0
	r.Refusal, r.Credentials, r.RefreshAt, r.RefreshError, r.RefreshFailures = e.Message, s.vault.fingerprint, time.Time{}, "", 0
	c.Error.Class, c.Wake = string(reason.NeedsReauth), r.Unusable
	if e.Code == invalidScope {
		r.MissingScopes = nil
	}
	if e.Code == invalidClient && r.Registered.Redirect != "" && r.Registered.ID == r.Client.ID {
		r.Registered = client{} // the next login registers again
	}
}

// renewal is a token that has just been issued, with the previous token that it is to replace.
type renewal struct {
	previous    state.Token
	holder      string
	grant       grant
	issued      Issued
	at          time.Time
	fingerprint string
}

// apply sets the new token in r, unless the sign-in has been replaced meanwhile.
func (n *renewal) apply(r *record) bool {
	if r.Serial != n.previous.Serial {
		return false
	}
	r.setToken(n.grant, n.issued, n.at, true)
	r.Credentials = n.fingerprint
	if r.Registered.ID == "" {
		r.Registered = n.grant.Client
	}
	return true
}

// setToken sets a new token, and plans its refresh for when three quarters of its lifetime are over.
func (r *record) setToken(g grant, issued Issued, issuedAt time.Time, refreshable bool) {
	r.grant, r.Access, r.Refresh, r.UnclearAnswers = g, issued.Access, issued.Refresh, 0
	r.Token = state.Token{
		Grant: r.Grant, ReconnectAt: r.ReconnectAt, Revision: r.Revision, Sealed: r.Sealed,
		Serial: r.Serial + 1, Held: issued.Access != "", Refreshable: refreshable,
	}
	if issued.Lifetime > 0 {
		r.ExpiresAt = issuedAt.Add(issued.Lifetime)
		if refreshable {
			r.RefreshAt = issuedAt.Add(max(issued.Lifetime/4*3, minRefreshInterval))
		}
	}
}

// Flush stores a token that was issued while the store was unavailable.
func (s *SignIn) Flush(ctx context.Context) {
	n := s.vault.unsaved.Load()
	if n == nil {
		return
	}
	err := s.vault.update(ctx, n.previous, func(r *record, c *state.TokenChange) bool {
		c.Holder = n.holder
		return n.apply(r)
	})
	if err == nil {
		s.vault.unsaved.CompareAndSwap(n, nil)
	}
}
