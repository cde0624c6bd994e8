package oauth

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// reconnectGap keeps a flood of new tokens from becoming a flood of handshakes.
const reconnectGap = 10 * time.Second

// Put stores a token that was obtained elsewhere. It can be refreshed if it has a refresh token, and
// its issuer and its client are known: the given client, or by default the client that logins use.
func (s *SignIn) Put(ctx context.Context, issued Issued, clientID string) error {
	r, err := s.readWithClient(ctx)
	if err != nil {
		return err
	}
	var g grant
	if id := cmp.Or(clientID, s.Connection.OAuth.ClientID, r.Registered.ID); id != "" && issued.Refresh != "" {
		if g, err = s.issuer.grantForImport(ctx, r, id); err != nil {
			return err
		}
	}
	return s.vault.saveNewGrant(ctx, "An operator stored a token.", func(r *record, issuedAt time.Time) {
		r.setToken(g, issued, issuedAt, s.usesClientCredentials() || g.Server.TokenURL != "")
	})
}

// grantForImport finds where a token from elsewhere can be refreshed. The grant has no server if the upstream names none.
// The issuer is fixed now, so that the upstream cannot redirect the refresh token to another issuer later.
func (a authServer) grantForImport(ctx context.Context, r record, clientID string) (grant, error) {
	g, err := a.prepareGrant(ctx, r)
	if g.Server.guessed { // a token from elsewhere says nothing about the upstream's default endpoints
		g, err = grant{}, ErrNotOffered
	}
	offered, issuer := !errors.Is(err, ErrNotOffered), g.Server.identity()
	if offered && err != nil {
		return grant{}, err
	}
	g.Client = client{ID: clientID, Issuer: issuer}
	if clientID == r.Registered.ID {
		g.Client = r.Registered
	}
	otherIssuer := offered && g.Client.Issuer != issuer
	bothKnown := g.Client.Issuer != "" && issuer != ""
	if otherIssuer && (bothKnown || g.Client.Secret != "") {
		return grant{}, permanent("its issuer is no longer that of the client; run `breakwater reregister %s`", a.Key.Name())
	}
	return g, nil
}

// Logout drops the tokens and asks their issuer to revoke them. The registration stays.
func (s *SignIn) Logout(ctx context.Context) error {
	if r, err := s.vault.read(ctx); err != nil || r.Sealed == "" {
		return err
	}
	var dropped grant
	err := s.vault.saveNewGrant(ctx, "An operator signed out.", func(r *record, issuedAt time.Time) {
		dropped, r.MissingScopes = r.grant, nil
		r.setToken(grant{}, Issued{}, issuedAt, false)
	})
	if err != nil {
		return err
	}
	if err := s.issuer.revoke(ctx, dropped); err != nil {
		s.Log.Warn("the issuer has not revoked the tokens, so they stay valid until they expire", "error", err)
	}
	return nil
}
