package oauth

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

const (
	scheme = "Bearer "
	// refreshPause is long enough for a check to find out whether the upstream rejects every token.
	refreshPause = time.Minute
	maxScopes    = 100
)

func (o *Options) usesClientCredentials() bool {
	return o.Connection.OAuth.Grant == config.ClientCredentials
}

// renewable is like Token.Renewable, but is also true before the first token of the client credentials grant.
func (o *Options) renewable(r record) bool {
	hasRefreshToken := r.Refreshable && r.Refresh != ""
	return r.Refusal == "" && (hasRefreshToken || o.usesClientCredentials())
}

// needsToken reports whether a request would have to wait for a token.
func (o *Options) needsToken(r record) bool {
	return o.renewable(r) && (r.Access == "" || r.Unusable || r.hasExpired(o.Now))
}

// NeedsToken reports whether the next request will have to wait for a token.
func (s *SignIn) NeedsToken() bool {
	r, err := s.vault.cached()
	return err == nil && s.needsToken(r)
}

// Authorize implements upstream.Authorizer. Without a token, it leaves the request unchanged.
func (s *SignIn) Authorize(ctx context.Context, req *http.Request, _ []byte) error {
	if s.vault.isEmpty() && !s.usesClientCredentials() { // as for most upstreams, whose calls need not pay for copying the record
		return nil
	}
	token, err := s.AccessToken(ctx)
	if token != "" {
		req.Header = req.Header.Clone()
		req.Header.Set("Authorization", scheme+token)
	}
	return err
}

// AccessToken returns the token to send, which it refreshes if need be, or "" if there is none. The error is an *upstream.Error.
func (s *SignIn) AccessToken(ctx context.Context) (string, error) {
	r, err := s.vault.cached()
	if err != nil {
		return "", &upstream.Error{Fault: upstream.NoCredentials, Description: "has a stored sign-in that the gateway cannot read", Err: err}
	}
	if s.needsToken(r) {
		r, err = s.refresher.renew(ctx, r, tokenDue)
		if err != nil {
			return "", err
		}
	}
	if r.Dead() {
		return "", &upstream.Error{Fault: upstream.Unauthorized, Description: "cannot be given a token: " + r.Refusal}
	}
	return r.Access, nil
}

// Refused implements upstream.Renewer.
func (s *SignIn) Refused(ctx context.Context, refusal upstream.TokenRefusal) (again bool, err error) {
	sent := strings.TrimPrefix(refusal.Sent, scheme)
	r, err := s.vault.cached()
	if err != nil || s.Keys.Empty() {
		return false, nil //nolint:nilerr // the caller gets the upstream's refusal
	}
	if anotherTokenMayHelp := !refusal.InsufficientScope && !s.rejectsNewToken(refusal); anotherTokenMayHelp {
		if r.Access != sent {
			return true, nil
		}
		if s.mayRefreshAfterRejection(ctx, r) {
			r, err = s.refresher.renew(ctx, r, tokenRejected)
			return err == nil && r.Access != sent, err
		}
		stored, err := s.vault.read(ctx) // a login may have ended on another instance a moment ago
		switch {
		case err != nil && refusal.Bearer:
			return false, issuerUnavailable("the gateway's store is unavailable")
		case err == nil && stored.Access != sent:
			return stored.Access != "", nil
		}
	}
	// If this fails, the next refusal is recorded.
	_ = s.vault.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool { return s.recordRefusal(r, refusal, sent) })
	return false, nil
}

type forceRefreshKey struct{}

// ForceRefreshOnce returns a context in which one rejection leads to a refresh, even before NoRefreshUntil.
// A single tool may have rejected the last new token, which is no reason to declare the whole sign-in dead.
func ForceRefreshOnce(ctx context.Context) context.Context {
	return context.WithValue(ctx, forceRefreshKey{}, new(atomic.Bool))
}

// mayRefreshAfterRejection uses up the refresh that ForceRefreshOnce allows, if that is what it takes.
func (s *SignIn) mayRefreshAfterRejection(ctx context.Context, r record) bool {
	if !s.renewable(r) {
		return false
	}
	if !s.Now().Before(r.NoRefreshUntil) {
		return true
	}
	used, _ := ctx.Value(forceRefreshKey{}).(*atomic.Bool)
	return used != nil && !used.Swap(true)
}

// rejectsNewToken reports whether the upstream has rejected the token that was issued because of its last rejection.
func (s *SignIn) rejectsNewToken(refusal upstream.TokenRefusal) bool {
	if refusal.Earlier == upstream.MaxRefusals {
		return true
	}
	issued := s.refresher.lastIssued.Load()
	return refusal.Earlier > 0 && issued != nil && refusal.Sent == scheme+*issued
}

// recordRefusal adds what a refusal reveals to the record, and reports whether the record has changed.
func (s *SignIn) recordRefusal(r *record, refusal upstream.TokenRefusal, sent string) (changed bool) {
	now, sentCurrent := s.Now(), sent != "" && sent == r.Access
	// Checks find out whether the operator's token is dead, but no check looks at a caller's token.
	isLastToken := r.Refusal != "" || (s.owner.Caller != "" && !s.renewable(*r))
	switch {
	case s.vault.unreadable(r.Token):
		return false
	case refusal.InsufficientScope:
		wanted := union(r.MissingScopes, strings.Fields(refusal.Scope))
		changed, r.MissingScopes = len(wanted) > len(r.MissingScopes), wanted
	case sent == "" && refusal.Bearer && !r.Challenge.Bearer:
		changed, r.Challenge = true, refusal.Challenge
	case sentCurrent && isLastToken:
		changed, r.Unusable = !r.Unusable, true
	case sentCurrent && s.rejectsNewToken(refusal) && !now.Before(r.NoRefreshUntil):
		changed, r.NoRefreshUntil = true, now.Add(refreshPause)
	}
	// Some upstreams name their metadata only when they refuse a call.
	if named := refusal.ResourceMetadata; named != "" && named != r.Challenge.ResourceMetadata {
		changed, r.Challenge.ResourceMetadata = true, named
	}
	return changed
}

// union returns the valid scopes of the lists, each once, up to a limit.
func union(lists ...[]string) (all []string) {
	for _, scope := range slices.Concat(lists...) {
		if config.ValidScope(scope) && len(all) < maxScopes && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

// Secrets implements upstream.Renewer.
func (s *SignIn) Secrets() []string { return s.vault.tokens() }
