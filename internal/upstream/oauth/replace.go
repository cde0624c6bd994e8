package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"example.com/breakwater/internal/upstream/state"
)

// reconnectGap keeps a flood of new tokens from becoming a flood of handshakes.
const reconnectGap = 10 * time.Second

// Put stores a token that was got elsewhere. It can be refreshed if it has a refresh token, and
// its issuer and its client are known: the given one, or else the one that logins use.
func (s *SignIn) Put(ctx context.Context, issued Issued, clientID string) error {
	r, err := s.read(ctx)
	if err != nil {
		return err
	}
	var g grant
	if id := cmp.Or(clientID, s.Connection.OAuth.ClientID, r.Registered.ID); id != "" && issued.Refresh != "" {
		// The issuer is settled now, so that no later word of the upstream's can send the token elsewhere.
		g, err = s.explore(ctx, r)
		if g.Client = (client{ID: id, Issuer: g.Server.Issuer}); id == r.Registered.ID {
			g.Client = r.Registered
		}
		switch {
		case errors.Is(err, ErrNotOffered):
		case err != nil:
			return err
		case g.Client.Issuer != g.Server.Issuer && (g.Client.Issuer != "" && g.Server.Issuer != "" || g.Client.Secret != ""):
			return refused("its issuer is no longer that of the client; run `breakwater reregister %s`", s.Key.Name())
		}
	}
	return s.adopt(ctx, "An operator stored a token.", func(r *record, at time.Time) {
		r.take(g, issued, at, s.machine() || g.Server.TokenURL != "")
	})
}

// Logout drops the tokens and asks their issuer to revoke them. The registration stays.
func (s *SignIn) Logout(ctx context.Context) error {
	if r, err := s.read(ctx); err != nil || r.Sealed == "" {
		return err
	}
	var dropped grant
	err := s.adopt(ctx, "An operator signed out.", func(r *record, at time.Time) {
		dropped, r.Wanted = r.grant, nil
		r.take(grant{}, Issued{}, at, false)
	})
	if err != nil {
		return err
	}
	if err := s.revoke(ctx, dropped); err != nil {
		s.Log.Warn("the issuer has not revoked the tokens, so they hold there until they expire", "error", err)
	}
	return nil
}

// adopt stores a new sign-in, which lifts needs_reauth and has the upstream checked.
func (s *SignIn) adopt(ctx context.Context, message string, replace func(*record, time.Time)) error {
	r, err := s.read(ctx)
	if err != nil {
		return err
	}
	return s.update(ctx, r.Token, func(r *record, c *state.TokenChange) bool {
		replace(r, c.At)
		r.Grant, r.Credentials = rand.Text()[:8], s.credentials
		if next := r.ReconnectAt.Add(reconnectGap); !c.At.Before(next) {
			r.ReconnectAt = c.At
		} else if !c.At.Before(r.ReconnectAt) {
			r.ReconnectAt = next
		}
		c.Wake, c.Event = true, &state.Event{Type: state.SignInChanged, Message: message}
		return true
	})
}
