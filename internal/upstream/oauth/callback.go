package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/secret"
)

// Callback is an issuer's answer to a login.
type Callback struct {
	ID    FlowID
	flow  flow
	query url.Values
}

// ErrNoLogin refuses a callback that no login is waiting for.
var ErrNoLogin = errors.New("this sign-in is unknown, has been used, or is more than 30 minutes old; run `breakwater login` again")

// ClaimCallback matches a callback's query with its login, which no other callback can then finish.
func ClaimCallback(ctx context.Context, logins Logins, keys secret.Keyring, query url.Values, now time.Time) (Callback, error) {
	c := Callback{ID: idOf(query.Get("state")), query: query}
	sealed, err := logins.ClaimLogin(ctx, c.ID, now)
	if err != nil || sealed == "" {
		return c, cmp.Or(err, ErrNoLogin)
	}
	if c.flow, err = secret.OpenJSON[flow](keys, sealed, flowLabel(query.Get("state"))); err != nil {
		return c, permanent("the login cannot be read: %v", err)
	}
	return c, nil
}

// Key returns the upstream that the callback is about.
func (c Callback) Key() breaker.Key { return c.flow.Key }

const noRefreshToken = "The issuer gave no refresh token. To ask for one, add offline_access to oauth.scopes, " +
	"or set oauth.auth_params, such as access_type: offline."

// Complete redeems a callback's code and stores the tokens.
func (s *SignIn) Complete(ctx context.Context, c Callback) error {
	g, query := c.flow.Grant, c.query
	switch {
	case c.flow.Caller != s.owner.Caller:
		return ErrOtherOwner
	case c.flow.Key != s.Key, !s.vault.hasReaders(c.flow.Readers):
		return ErrSettingsChanged
	case !g.Server.sent(query["iss"]): // so none of the answer's text may be shown (RFC 9207)
		return permanent("the answer does not come from the issuer that was asked, %.200q; "+
			"if that issuer goes by another name, set oauth.issuer to it, with oauth.auth_url and oauth.token_url", g.Server.Issuer)
	case query.Has("error"):
		if query.Get("error") == invalidScope {
			s.vault.forgetMissingScopes(ctx)
		}
		refusal := permanent("its issuer answered %s", quoteError(query.Get("error"), query.Get("error_description"), s.issuer.secretsOf(g, query["code"]...)))
		refusal.Code = query.Get("error")
		return s.issuer.adviseOnAuthorization(refusal, g)
	case query.Get("code") == "":
		return permanent("the answer has no code")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	issued, err := s.issuer.requestToken(ctx, &g, url.Values{
		"grant_type": {"authorization_code"}, "code": {query.Get("code")}, "code_verifier": {c.flow.Verifier}, "redirect_uri": {c.flow.Redirect},
	})
	if err != nil {
		return err
	}
	message := "An operator signed in."
	if issued.Refresh == "" && issued.Lifetime > 0 {
		message += " " + noRefreshToken
	}
	return s.vault.saveNewGrant(ctx, message, func(r *record, issuedAt time.Time) {
		r.setToken(g, issued, issuedAt, issued.Refresh != "")
		r.Registered = g.Client
	})
}

// ErrSettingsChanged refuses the callback of a login that was begun under other settings.
var ErrSettingsChanged = errors.New("the upstream's settings have changed since the login began; run it again")
