package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// login begins a sign-in. For an upstream without OAuth, it tries the configured credentials.
func (s *Service) login(ctx context.Context, up *registry.Upstream, status state.Status, order ActionRequest) (none oauth.Invitation, err error) {
	if err := mayContact(up, status, order.Action); err != nil {
		return none, err
	}
	if up.Credential.SignIn == nil && order.Action == Login {
		return none, s.contact(ctx, up, status, Login)
	} else if up.Credential.SignIn == nil {
		return none, noOAuthError(up)
	}
	ctx, cancel := upstream.WithTimeout(ctx, checkTimeout, "the limit for login")
	defer cancel()
	invitation, err := up.Credential.SignIn.Login(ctx, s.Logins, order.Base, order.Action == Reregister)
	if errors.Is(err, oauth.ErrNotOffered) {
		if e := upstream.AsError(s.Scheduler.Check(ctx, up)); e == nil || e.Fault != upstream.Unauthorized {
			return none, nil
		}
		invitation, err = up.Credential.SignIn.LoginWithoutMetadata(ctx, s.Logins, order.Base, order.Action == Reregister)
	}
	if errors.Is(err, oauth.ErrNotOffered) {
		return none, CheckFailed("cannot sign in: " + err.Error() + "; give it headers, or oauth.issuer, or oauth.client_id, oauth.auth_url and oauth.token_url")
	}
	if err != nil || invitation.URL != "" {
		return invitation, signInError(up, err)
	}
	return none, s.contact(ctx, up, status, Login)
}

// signInError classifies a failure as the upstream's (CheckFailed) or the gateway's settings' (Conflict).
func signInError(up *registry.Upstream, err error) error {
	if e, ok := errors.AsType[*oauth.Error](err); ok {
		return CheckFailed("cannot sign in: " + up.HideCredentials(e.Message))
	}
	if errors.Is(err, secret.ErrNoKey) || errors.Is(err, oauth.ErrNoAddress) || errors.Is(err, oauth.ErrSettingsChanged) {
		return &Conflict{Message: "cannot sign in: " + err.Error()}
	}
	return err
}

func noOAuthError(up *registry.Upstream) error {
	if up.Problem != "" {
		return &Conflict{Message: "the upstream is not set up correctly: " + up.Problem}
	}
	return &Conflict{Message: "the upstream does not use OAuth: its settings hold its credentials"}
}

func (s *Service) logout(ctx context.Context, up *registry.Upstream, status state.Status) error {
	if up.Credential.SignIn == nil {
		return noOAuthError(up)
	}
	if err := up.Credential.SignIn.Logout(ctx); err != nil || !status.Admin.State.Serves() {
		return signInError(up, err)
	}
	return s.contact(ctx, up, status, Logout)
}

// Callback finishes the login that an issuer's answer belongs to, and returns its upstream as it is afterwards.
func (s *Service) Callback(ctx context.Context, query url.Values) (Upstream, error) {
	callback, err := oauth.ClaimCallback(ctx, s.Logins, s.Registry.Keys, query, s.Now())
	if _, unreadable := errors.AsType[*oauth.Error](err); unreadable {
		err = &Conflict{Message: err.Error()}
	} else if err != nil {
		return Upstream{}, err
	} else {
		err = s.complete(ctx, callback)
	}
	if err != nil {
		_ = s.Logins.FinishLogin(ctx, callback.ID, oauth.Failed, err.Error()) // if this fails, the login expires
		return Upstream{}, err
	}
	_ = s.Logins.FinishLogin(ctx, callback.ID, oauth.Done, "") // the tokens are stored even if this fails
	return s.describe(ctx, callback.Key().Name())
}

func (s *Service) complete(ctx context.Context, callback oauth.Callback) error {
	return s.change(ctx, callback.Key().Name(), func(up *registry.Upstream, status state.Status) error {
		if up.Key != callback.Key() || up.Credential.SignIn == nil {
			return &Conflict{Message: oauth.ErrSettingsChanged.Error()}
		}
		if err := up.Credential.SignIn.Complete(ctx, callback); err != nil {
			return signInError(up, err)
		}
		_ = s.contact(ctx, up, status, Login) // the upstream's verdict shows the result
		return nil
	})
}

// LoginProgress returns a login's status.
func (s *Service) LoginProgress(ctx context.Context, id oauth.FlowID) (p oauth.Progress, err error) {
	if id.WellFormed() {
		p, err = s.Logins.ReadLogin(ctx, id)
	}
	switch {
	case err != nil, p.Status != "":
		return p, err
	case p.ExpiresAt.IsZero():
		err = NotFound("there is no such login")
	case s.Now().Before(p.ExpiresAt):
		p.Status = oauth.Pending
	default:
		p.Status = oauth.Expired
	}
	return p, err
}

// PutToken stores a token that was obtained elsewhere. The scheduler then reconnects the upstream.
func (s *Service) PutToken(ctx context.Context, name string, issued oauth.Issued, clientID string) (Upstream, error) {
	return s.changeAndDescribe(ctx, name, func(up *registry.Upstream, _ state.Status) error {
		if up.Credential.SignIn == nil {
			return noOAuthError(up)
		}
		ctx, cancel := upstream.WithTimeout(ctx, checkTimeout, "the limit for storing a token")
		defer cancel()
		return signInError(up, up.Credential.SignIn.Put(ctx, issued, clientID))
	})
}

// Resealed is the result of Reseal.
type Resealed struct {
	// Count is how many secrets were encrypted again.
	Count int `json:"resealed"`
	// Unreadable names the upstreams with a secret that no key decrypts.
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
		err = s.Store.Define(ctx, t.Key, t.Added.Stored, stored, state.Decision{At: s.Now(), Event: event})
		if err == nil {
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
