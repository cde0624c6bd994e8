package oauth

import (
	"errors"
	"net/url"
	"strings"

	"example.com/breakwater/breaker"
)

// Owner is whose sign-in it is. The zero value is the operator.
type Owner struct {
	Caller string
	// Trusted is set for an upstream from the config file. For an added upstream, a caller's
	// sign-in counts as absent once the upstream's proxy, CA or Host has changed.
	Trusted bool
	// EntersSecret is set if the caller connects with a secret. A token is then never sent in its place, nor the other way round.
	EntersSecret bool
}

// For returns a caller's sign-in to the same upstream. It shares the operator's registered client, so that an issuer sees one gateway.
func (s *SignIn) For(owner Owner, store Store, cache TokenCache) *SignIn {
	o := *s.Options
	o.Store, o.Tracker, o.owner, o.operator = store, cache, owner, s
	o.Connection.OAuth.Grant = "" // the client credentials grant would give a caller the operator's token
	return newSignIn(o, s.vault.fingerprint)
}

// CallerLabel returns the label under which a caller's secrets for an upstream are sealed.
func CallerLabel(key breaker.Key, caller string) string {
	return "token:" + string(key) + "\x00" + caller
}

// callerStatePrefix begins the state parameter of a caller's login.
const callerStatePrefix = "caller."

// IsCallerLogin reports whether a callback with this query claims to belong to a caller's login, and not to the operator's.
func IsCallerLogin(query url.Values) bool {
	return strings.HasPrefix(query.Get("state"), callerStatePrefix)
}

// flowLabel differs for a caller's login, so that a release that knows only the operator's cannot open it.
func flowLabel(state string) string {
	if strings.HasPrefix(state, callerStatePrefix) {
		return "caller's login:" + string(idOf(state))
	}
	return "login:" + string(idOf(state))
}

// ErrOtherOwner refuses a callback in the browser of someone who did not begin the login.
var ErrOtherOwner = errors.New("this sign-in was begun by someone else")

// Condition is the state of a sign-in, as far as the gateway knows without using it.
type Condition uint8

// The conditions.
const (
	SignedOut Condition = iota
	SignedIn
	// Ended needs a new sign-in: the token has expired or been rejected and cannot be refreshed, or it cannot be read.
	Ended
	// LacksScope is a sign-in that works, but not for all that calls have asked of it.
	LacksScope
)

// Condition returns the condition of this instance's copy of the sign-in.
func (s *SignIn) Condition() Condition {
	r, err := s.vault.cached()
	switch {
	case !r.Held:
		return SignedOut
	case err != nil, !s.renewable(r) && (r.Unusable || r.hasExpired(s.Now)):
		return Ended
	case len(union(r.Scopes, r.MissingScopes)) > len(union(r.Scopes)):
		return LacksScope
	default:
		return SignedIn
	}
}

// MayWork reports whether there is a token to try. A token that a single tool has rejected may still be good for the others.
func (s *SignIn) MayWork() bool {
	r, err := s.vault.cached()
	return err == nil && r.Held && !r.Dead()
}
