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
	// futileFor is long enough for a check to find out whether the upstream rejects every token.
	futileFor = time.Minute
	maxScopes = 100
)

func (s *SignIn) machine() bool { return s.Connection.OAuth.Grant == config.ClientCredentials }

// renewable is Token.Renewable, also for the first token of a client that needs no person.
func (s *SignIn) renewable(r record) bool {
	return r.Refusal == "" && (r.Refreshable && r.Refresh != "" || s.machine())
}

// lacking reports whether a request would have to wait for a token.
func (s *SignIn) lacking(r record) bool {
	expired := !r.ExpiresAt.IsZero() && !s.Now().Before(r.ExpiresAt)
	return s.renewable(r) && (r.Access == "" || r.Spent || expired)
}

// Lacking reports whether the next request will have to wait for a token.
func (s *SignIn) Lacking() bool {
	r, err := s.known()
	return err == nil && s.lacking(r)
}

// Authorize implements upstream.Authorizer. Without a token the request goes as it is.
func (s *SignIn) Authorize(ctx context.Context, req *http.Request, _ []byte) error {
	r, err := s.known()
	if err != nil {
		return &upstream.Error{Fault: upstream.NoCredentials, Description: "has a stored sign-in that the gateway cannot read", Err: err}
	}
	if s.lacking(r) {
		if r, err = s.renew(ctx, r, false); err != nil {
			return err
		}
	}
	if r.Dead() {
		return errDead(r)
	}
	if r.Access != "" {
		req.Header = req.Header.Clone()
		req.Header.Set("Authorization", scheme+r.Access)
	}
	return nil
}

func errDead(r record) error {
	return &upstream.Error{Fault: upstream.Unauthorized, Description: "cannot be given a token: " + r.Refusal}
}

// Refused implements upstream.Renewer.
func (s *SignIn) Refused(ctx context.Context, refusal upstream.Refusal) (again bool, err error) {
	sent := strings.TrimPrefix(refusal.Sent, scheme)
	r, err := s.known()
	switch {
	case err != nil || s.Keys.Empty():
		return false, nil //nolint:nilerr // the refusal stands
	case refusal.InsufficientScope || s.futile(refusal):
	case r.Access != sent:
		return true, nil
	case s.renewable(r) && (!s.Now().Before(r.FutileUntil) || insists(ctx)):
		r, err = s.renew(ctx, r, true)
		return err == nil && r.Access != sent, err
	default:
		// A login may have ended on another instance a moment ago.
		switch fresh, err := s.read(ctx); {
		case err != nil && refusal.Bearer:
			return false, issuerAway("the gateway's store is away")
		case err == nil && fresh.Access != sent:
			return fresh.Access != "", nil
		}
	}
	_ = s.update(ctx, r.Token, func(r *record, _ *state.TokenChange) bool { return s.learn(r, refusal, sent) }) // the next refusal says it again
	return false, nil
}

type insisting struct{}

// Insist returns a context in which one rejection leads to a refresh, even if the last was futile.
// That may have been one tool's doing, which is no reason to find the whole sign-in dead.
func Insist(ctx context.Context) context.Context {
	return context.WithValue(ctx, insisting{}, new(atomic.Bool))
}

func insists(ctx context.Context) bool {
	done, _ := ctx.Value(insisting{}).(*atomic.Bool)
	return done != nil && !done.Swap(true)
}

// futile reports whether the upstream has rejected the very token that was got in answer to its rejection.
func (s *SignIn) futile(refusal upstream.Refusal) bool {
	minted := s.minted.Load()
	return refusal.Earlier == upstream.MaxRefusals || refusal.Earlier > 0 && minted != nil && refusal.Sent == scheme+*minted
}

// learn keeps what a refusal has to teach, and reports whether that is anything new.
func (s *SignIn) learn(r *record, refusal upstream.Refusal, sent string) (changed bool) {
	switch now := s.Now(); {
	case s.unreadable(r.Token):
		return false
	case refusal.InsufficientScope:
		wanted := union(r.Wanted, strings.Fields(refusal.Scope))
		changed, r.Wanted = len(wanted) > len(r.Wanted), wanted
	case sent == "" && refusal.Bearer && !r.Challenge.Bearer:
		changed, r.Challenge = true, refusal.Challenge
	case sent == "" || sent != r.Access:
	case r.Refusal != "":
		changed, r.Spent = !r.Spent, true
	case s.futile(refusal) && !now.Before(r.FutileUntil):
		changed, r.FutileUntil = true, now.Add(futileFor)
	}
	// Only a call may have been told where the metadata is.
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
func (s *SignIn) Secrets() []string {
	r, _ := s.known()
	return []string{r.Access, r.Refresh, r.Client.Secret}
}
