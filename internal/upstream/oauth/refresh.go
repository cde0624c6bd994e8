package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"sync/atomic"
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
		_, _ = s.refresher.renew(ctx, r, tokenDue)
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

// Flush stores a token that was issued while the store was unavailable.
func (s *SignIn) Flush(ctx context.Context) { s.vault.saveRenewal(ctx) }

// refresher replaces a sign-in's token, once in the fleet.
type refresher struct {
	*Options
	vault  *vault
	issuer authServer

	// lock is held by the one request of this instance that is refreshing, or waiting for another instance to.
	lock chan struct{}
	// lastIssued is the last access token that this instance got from a refresh.
	lastIssued atomic.Pointer[string]
}

// refreshCause is why a token is replaced.
type refreshCause uint8

const (
	// tokenDue: the token is missing, has expired, or will expire soon.
	tokenDue refreshCause = iota
	// tokenRejected: the upstream has refused the token.
	tokenRejected
)

// renew returns the record with the token that replaces the stale token. Of all requests
// that need a token, on any instance, one asks the issuer and the rest wait. The error is an *upstream.Error.
func (f *refresher) renew(ctx context.Context, stale record, cause refreshCause) (record, error) {
	const slow = "its refresh is taking too long"
	select {
	case f.lock <- struct{}{}:
		defer func() { <-f.lock }()
	case <-ctx.Done():
		return stale, issuerUnavailable(slow)
	}
	f.vault.saveRenewal(ctx)
	r, openErr := f.vault.cached()
	settled := func() bool { return r.Serial > stale.Serial || !f.renewable(r) }
	due := func() bool { return !settled() && (r.RefreshError == "" || !f.Now().Before(r.RefreshAt)) }
	l := lease.New(leaseTime, f.Now)
	claim := func(now, until time.Time) (bool, error) {
		t, granted, err := f.Store.ClaimToken(ctx, f.Key, l.Holder, now, until)
		if err == nil {
			f.Tracker.LearnToken(t)
			r, openErr = f.vault.openWithUnsaved(t)
		}
		return granted, err
	}
	granted, err := l.Acquire(ctx, due, claim)
	switch {
	case errors.Is(err, fleet.ErrStoreUnavailable):
		return stale, issuerUnavailable("none is refreshed while the gateway's store is unavailable")
	case err != nil:
		return stale, issuerUnavailable(slow)
	case granted && openErr == nil && due():
		r = f.refreshUnderLease(ctx, r, l.Holder, cause)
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
func (f *refresher) refreshUnderLease(ctx context.Context, r record, holder string, cause refreshCause) record {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	g, issued, err := f.issuer.requestNextToken(ctx, r)
	if err == nil {
		n := &renewal{previous: r.Token, holder: holder, grant: g, issued: issued, at: f.Now(), fingerprint: f.vault.fingerprint}
		f.lastIssued.Store(&issued.Access)
		f.vault.unsaved.Store(n)
		f.vault.saveRenewal(ctx)
		n.apply(&r)
		return r
	}
	serial := r.Serial
	note := func(r *record, c *state.TokenChange) bool {
		c.Holder = holder
		if r.Serial == serial {
			f.recordFailure(r, c, err, cause)
		}
		return true
	}
	_ = f.vault.update(ctx, r.Token, note) // if this fails, the next try waits until the lease expires
	note(&r, &state.TokenChange{At: f.Now()})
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
func (f *refresher) recordFailure(r *record, c *state.TokenChange, err error, cause refreshCause) {
	e, _ := errors.AsType[*Error](err)
	if e == nil {
		e = &Error{Message: err.Error(), Permanent: errors.Is(err, ErrNotOffered)}
	}
	c.Error = &state.Event{Type: state.RefreshFailed, Class: string(reason.Unreachable), Message: "The token could not be refreshed: " + e.Message + "."}
	if e.unclear {
		r.UnclearAnswers++
	} else {
		r.UnclearAnswers = 0
	}
	if !e.Permanent && r.UnclearAnswers < maxUnclearAnswers {
		r.RefreshAt, r.RefreshError = c.At.Add(refreshBackoff.Wait(r.RefreshFailures)), e.Message
		r.RefreshFailures++
		return
	}
	r.Unusable, r.UnclearAnswers = cause == tokenRejected || f.needsToken(*r), 0
	r.Refusal, r.Credentials = e.Message, f.vault.fingerprint
	r.RefreshAt, r.RefreshError, r.RefreshFailures = time.Time{}, "", 0
	c.Error.Class, c.Wake = string(reason.NeedsReauth), r.Unusable
	if e.Code == invalidScope {
		r.MissingScopes = nil
	}
	if e.Code == invalidClient && r.Registered.Redirect != "" && r.Registered.ID == r.Client.ID {
		r.Registered = client{} // the next login registers again
	}
}
