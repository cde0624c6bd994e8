package caller

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/config"
)

// recheckAfter is how long a verified token is cached, and so how late a withdrawn key is noticed.
const recheckAfter = time.Minute

// ErrNoGroup refuses a valid token that no rules apply to.
var ErrNoGroup = errors.New("the token is valid, but none of its groups may use this gateway")

// issuer turns one issuer's tokens into callers.
type issuer struct {
	config.JWT
	set      *callerSet
	now      func() time.Time
	keys     *keySet
	verified boundedmap.Map[[sha256.Size]byte, verifiedToken]
}

type verifiedToken struct {
	caller *Caller
	at     time.Time
}

// newIssuer keeps the keys of old, which may be nil, if they still apply. So a change of rules works while the issuer is unavailable.
func newIssuer(set, old *callerSet, now func() time.Time, log *slog.Logger) *issuer {
	j := set.access.JWT
	keys := &keySet{issuer: j.Issuer, address: j.JWKSURL, now: now, log: log}
	if old != nil && old.issuer != nil && old.issuer.Issuer == j.Issuer && old.issuer.JWKSURL == j.JWKSURL {
		keys = old.issuer.keys
	}
	return &issuer{JWT: j, set: set, now: now, keys: keys}
}

func (i *issuer) identify(ctx context.Context, raw string, digest [sha256.Size]byte) (*Caller, error) {
	now := i.now()
	if v, ok := i.verified.Get(digest); ok && now.Sub(v.at) < recheckAfter && v.caller.Current(now) {
		return v.caller, nil
	}
	payload, err := i.keys.verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	settings := &oidc.Config{SkipClientIDCheck: true, SkipIssuerCheck: true, Now: i.now}
	for _, algorithm := range algorithms {
		settings.SupportedSigningAlgs = append(settings.SupportedSigningAlgs, string(algorithm))
	}
	token, err := oidc.NewVerifier(i.Issuer, signed(payload), settings).Verify(ctx, raw)
	_, expired := errors.AsType[*oidc.TokenExpiredError](err)
	switch {
	case expired:
		return nil, BadCredential("the token has expired")
	case err != nil:
		return nil, BadCredential("the token is malformed, or not valid yet")
	case token.Issuer != i.Issuer:
		return nil, BadCredential("the token is from another issuer")
	case !slices.ContainsFunc(token.Audience, i.accepts):
		return nil, BadCredential("the token is for another audience")
	case token.Subject == "":
		return nil, BadCredential("the token has no subject")
	}
	c := &Caller{Person: PersonIn(payload, i.Issuer, i.GroupsClaim, i.Groups), Private: true, set: i.set, expires: token.Expiry}
	if c.Rules, err = c.rulesUnder(i.Groups); err != nil {
		return nil, err
	}
	i.verified.Put(digest, verifiedToken{c, now})
	return c, nil
}

// accepts reports whether an audience is configured, or is an MCP route below a configured URL.
// Clients name such a route as the resource when they ask for a token.
func (i *issuer) accepts(audience string) bool {
	return slices.ContainsFunc(i.Audiences, func(configured string) bool {
		if audience == configured {
			return true
		}
		path, isBelow := strings.CutPrefix(audience, strings.TrimSuffix(configured, "/"))
		path, _, _ = strings.Cut(path, "?") // as in /mcp?upstreams=docs
		isURL := strings.Contains(configured, "://")
		isRoute := path == "/" || path == "/mcp" || strings.HasPrefix(path, "/mcp/")
		return isURL && isBelow && isRoute
	})
}

// signed is the payload of a token whose signature has been checked.
type signed []byte

// VerifySignature implements oidc.KeySet.
func (s signed) VerifySignature(context.Context, string) ([]byte, error) { return s, nil }
