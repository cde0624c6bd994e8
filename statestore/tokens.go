package statestore

import (
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

// ClaimToken implements oauth.Store.
func (s *Store) ClaimToken(ctx context.Context, key breaker.Key, holder string, now, until time.Time) (state.Token, bool, error) {
	f, err := s.onUpstream(ctx, "upstream/claim_token", key, now, named{"lease_until", micros(until)}.add(holder != "", "holder", holder))
	return f.token(), f["granted"] != "", err
}

// SaveToken implements oauth.Store.
func (s *Store) SaveToken(ctx context.Context, key breaker.Key, c state.TokenChange) (state.Token, error) {
	t := c.Token
	args := named{"seen", t.Revision, "revision", rand.Text(), "summary", encode(t), "sealed", t.Sealed, "holder", c.Holder}.
		add(!t.RefreshAt.IsZero(), "refresh_at", micros(t.RefreshAt)).
		add(c.Wake, "wake", "1").
		add(c.Event != nil, "event", encode(c.Event)).
		add(c.Error != nil, "error", encode(c.Error))
	f, err := s.onUpstream(ctx, "upstream/save_token", key, c.At, args)
	return f.token(), applied(f, err)
}

func (f fields) token() state.Token {
	t := decode[state.Token](f["token"])
	t.Sealed, t.Revision = f["token_sealed"], f["token_revision"]
	return t
}

// BeginLogin implements oauth.Logins.
func (s *Store) BeginLogin(ctx context.Context, id oauth.FlowID, sealed string, now, expires time.Time) error {
	const afterwards = 5 * time.Minute // so that a client that polls the login can still read how it ended
	_, err := s.run(ctx, "key/create", s.keys.login(string(id)), millis(expires.Sub(now)+afterwards), "sealed", sealed, "expires", micros(expires))
	return err
}

// ClaimLogin implements oauth.Logins.
func (s *Store) ClaimLogin(ctx context.Context, id oauth.FlowID, now time.Time) (sealed string, err error) {
	claimant := rand.Text()
	f, err := s.run(ctx, "login/claim", s.keys.login(string(id)), claimant, micros(now))
	if f["claimant"] != claimant {
		return "", err
	}
	return f["sealed"], err
}

// FinishLogin implements oauth.Logins.
func (s *Store) FinishLogin(ctx context.Context, id oauth.FlowID, status oauth.FlowStatus, message string) error {
	_, err := s.run(ctx, "login/finish", s.keys.login(string(id)), string(status), message)
	return err
}

// ReadLogin implements oauth.Logins.
func (s *Store) ReadLogin(ctx context.Context, id oauth.FlowID) (oauth.Progress, error) {
	f, err := s.run(ctx, "key/read_hash", s.keys.login(string(id)))
	return oauth.Progress{Status: oauth.FlowStatus(f["status"]), Message: f["message"], ExpiresAt: f.time("expires").UTC()}, err
}
