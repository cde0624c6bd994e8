package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// login begins a sign-in. For an upstream without OAuth, it tries the credentials that there are.
func (s *Service) login(ctx context.Context, target *registry.Upstream, status state.Status, order Order) (none oauth.Invitation, err error) {
	if err := mayContact(target, status, order.Action); err != nil {
		return none, err
	}
	if target.Credential.SignIn == nil && order.Action == Login {
		return none, s.contact(ctx, target, status, Login)
	} else if target.Credential.SignIn == nil {
		return none, withoutOAuth(target)
	}
	ctx, cancel := upstream.WithTimeout(ctx, checkTime, "the limit for login")
	defer cancel()
	invitation, err := target.Credential.SignIn.Login(ctx, s.Logins, order.Base, order.Action == Reregister)
	if errors.Is(err, oauth.ErrNotOffered) {
		if e := upstream.AsError(s.Scheduler.Check(ctx, target)); e != nil && e.Fault == upstream.Unauthorized {
			return none, CheckFailed("cannot sign in: " + err.Error() + "; give it headers, or oauth.client_id, oauth.auth_url and oauth.token_url")
		}
		return none, nil
	}
	if err != nil {
		return none, signInError(target, err)
	}
	if invitation.URL == "" {
		return none, s.contact(ctx, target, status, Login)
	}
	proof, err := s.proveReaders(target, string(invitation.FlowID))
	if proof != "" {
		err = s.Logins.BeginLogin(ctx, proofID(invitation.FlowID), proof, s.Now(), s.Now().Add(time.Hour)) // it outlasts the login
	}
	return invitation, err
}

// proofID is where a login's proof of readers is stored, beside the login.
func proofID(login oauth.FlowID) oauth.FlowID { return login + ":readers" }

// signInError says whose doing a failure is.
func signInError(target *registry.Upstream, err error) error {
	if e, ok := errors.AsType[*oauth.Error](err); ok {
		return CheckFailed("cannot sign in: " + target.Scrub(e.Message))
	}
	if errors.Is(err, secret.ErrNoKey) || errors.Is(err, oauth.ErrNoAddress) {
		return &Conflict{Message: "cannot sign in: " + err.Error()}
	}
	return err
}

func withoutOAuth(target *registry.Upstream) error {
	if target.Problem != "" {
		return &Conflict{Message: "the upstream is not set up correctly: " + target.Problem}
	}
	return &Conflict{Message: "the upstream does not use OAuth: its settings hold its credentials"}
}

func (s *Service) logout(ctx context.Context, target *registry.Upstream, status state.Status) error {
	if target.Credential.SignIn == nil {
		return withoutOAuth(target)
	}
	if err := target.Credential.SignIn.Logout(ctx); err != nil || !status.Admin.State.Serves() {
		return signInError(target, err)
	}
	return s.contact(ctx, target, status, Logout)
}

// Callback finishes the login that an issuer's answer belongs to, and returns its upstream as that has left it.
func (s *Service) Callback(ctx context.Context, query url.Values) (Upstream, error) {
	callback, err := oauth.ClaimCallback(ctx, s.Logins, s.Registry.Keys, query, s.Now())
	if _, unreadable := errors.AsType[*oauth.Error](err); err != nil && !unreadable {
		return Upstream{}, err
	} else if unreadable {
		err = &Conflict{Message: err.Error()}
	} else {
		err = s.complete(ctx, callback)
	}
	if err != nil {
		_ = s.Logins.FinishLogin(ctx, callback.ID, oauth.Failed, err.Error()) // or else it expires
		return Upstream{}, err
	}
	_ = s.Logins.FinishLogin(ctx, callback.ID, oauth.Done, "") // the sign-in holds in any case
	return s.describe(ctx, callback.Key().Name(), false)
}

func (s *Service) complete(ctx context.Context, callback oauth.Callback) error {
	proof, err := s.Logins.ClaimLogin(ctx, proofID(callback.ID), s.Now())
	if err != nil {
		return err
	}
	return s.change(ctx, callback.Key().Name(), func(target *registry.Upstream, status state.Status) error {
		if target.Key != callback.Key() || target.Credential.SignIn == nil || !s.sameReaders(target, string(callback.ID), proof) {
			return &Conflict{Message: "the upstream's settings have changed since the login began; run it again"}
		}
		if err := target.Credential.SignIn.Complete(ctx, callback); err != nil {
			return signInError(target, err)
		}
		_ = s.contact(ctx, target, status, Login) // the verdict says how it went
		return nil
	})
}

// LoginProgress says how far a login has got.
func (s *Service) LoginProgress(ctx context.Context, id oauth.FlowID) (p oauth.Progress, err error) {
	if id.WellFormed() {
		p, err = s.Logins.ReadLogin(ctx, id)
	}
	switch {
	case err != nil, p.Status != "":
	case p.ExpiresAt.IsZero():
		err = NotFound("there is no such login")
	case s.Now().Before(p.ExpiresAt):
		p.Status = oauth.Pending
	default:
		p.Status = oauth.Expired
	}
	return p, err
}

// PutToken stores a token that was got elsewhere. The pass then reconnects the upstream.
func (s *Service) PutToken(ctx context.Context, name string, issued oauth.Issued, clientID string) (Upstream, error) {
	err := s.change(ctx, name, func(target *registry.Upstream, _ state.Status) error {
		if target.Credential.SignIn == nil {
			return withoutOAuth(target)
		}
		ctx, cancel := upstream.WithTimeout(ctx, checkTime, "the limit for storing a token")
		defer cancel()
		return signInError(target, target.Credential.SignIn.Put(ctx, issued, clientID))
	})
	if err != nil {
		return Upstream{}, err
	}
	return s.describe(ctx, name, false)
}

// Resealed says what a change of keys has left to do.
type Resealed struct {
	// Count is how many secrets were encrypted anew.
	Count int `json:"resealed"`
	// Unreadable names the upstreams that have one which no key opens.
	Unreadable []string `json:"unreadable"`
}

// Reseal encrypts every upstream's secrets with the first key, so that the others can be dropped.
func (s *Service) Reseal(ctx context.Context) (Resealed, error) {
	done := Resealed{Unreadable: []string{}}
	if s.Registry.Keys.Empty() {
		return done, &Conflict{Message: secret.ErrNoKey.Error()}
	}
	if err := s.Registry.Sync(ctx); err != nil {
		return done, err
	}
	for _, t := range s.Registry.Snapshot().All {
		if err := s.change(ctx, t.Name, func(t *registry.Upstream, _ state.Status) error { return s.reseal(ctx, t, &done) }); err != nil {
			return done, fmt.Errorf("reseal %s: %w", t.Name, err)
		}
	}
	return done, nil
}

func (s *Service) reseal(ctx context.Context, t *registry.Upstream, done *Resealed) error {
	stored, err := s.Registry.Resealed(t)
	if err == nil && stored != "" {
		event := state.Event{Type: state.Changed, Message: "An operator encrypted it with a new key."}
		if err = s.Store.Define(ctx, t.Key, t.Added.Stored, stored, state.Decision{At: s.Now(), Event: event}); err == nil {
			done.Count++
		}
	}
	changed := false
	if err == nil {
		changed, err = s.Registry.SignInOf(t).Reseal(ctx)
	}
	if changed {
		done.Count++
	}
	if errors.Is(err, secret.ErrWrongKey) || err == nil && t.Added != nil && t.Added.Err != nil {
		done.Unreadable, err = append(done.Unreadable, t.Name), nil
	}
	return err
}
