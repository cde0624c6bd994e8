package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/state"
)

// reconnectGap keeps a flood of new tokens from becoming a flood of handshakes.
const reconnectGap = 10 * time.Second

// Put stores a token that was got elsewhere. It can be refreshed if it has a refresh
// token, and its client is known: the given one, or else the one that logins use.
func (s *SignIn) Put(ctx context.Context, issued Issued, clientID string) error {
	return s.adopt(ctx, "An operator stored a token.", func(r *record, at time.Time) {
		var g grant
		if g.Client.ID = cmp.Or(clientID, s.Connection.OAuth.ClientID, r.Registered.ID); g.Client.ID == r.Registered.ID {
			g.Client = r.Registered
		}
		if g.Client == r.Client {
			g.Server = r.Server
		}
		r.take(g, issued, at, s.machine() || issued.Refresh != "" && g.Client.ID != "")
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
	if err == nil {
		s.revoke(ctx, dropped)
	}
	return err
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
