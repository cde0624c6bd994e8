package admin

import (
	"context"
	"errors"
	"net/url"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// login begins a sign-in. For an upstream without OAuth, it tries the configured credentials.
func (s *Upstreams) login(ctx context.Context, up *registry.Upstream, status state.Status, req ActionRequest) (none oauth.Invitation, err error) {
	if err := mayContact(up, status, req.Action); err != nil {
		return none, err
	}
	if up.Credentials.SignIn == nil {
		if req.Action == Login {
			return none, s.contact(ctx, up, status, Login)
		}
		return none, noOAuthError(up)
	}
	ctx, cancel := upstream.WithTimeout(ctx, checkTimeout, "the limit for login")
	defer cancel()
	invitation, err := up.Credentials.SignIn.Login(ctx, s.Logins, req.Base, req.Action == Reregister)
	if errors.Is(err, oauth.ErrNotOffered) {
		checkErr := upstream.AsError(s.Scheduler.Check(ctx, up))
		if checkErr == nil || checkErr.Fault != upstream.Unauthorized { // the upstream does not ask for a sign-in
			return none, nil
		}
		invitation, err = up.Credentials.SignIn.LoginWithoutMetadata(ctx, s.Logins, req.Base, req.Action == Reregister)
	}
	if errors.Is(err, oauth.ErrNotOffered) {
		return none, CheckFailed("cannot sign in: " + err.Error() + "; give it headers, or oauth.issuer, or oauth.client_id, oauth.auth_url and oauth.token_url")
	}
	if err != nil || invitation.URL != "" {
		return invitation, signInError(up, err)
	}
	return none, s.contact(ctx, up, status, Login)
}

// signInError returns CheckFailed if the upstream or its issuer is the cause of an error, and Conflict if the gateway's settings are.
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

func (s *Upstreams) logout(ctx context.Context, up *registry.Upstream, status state.Status) error {
	if up.Credentials.SignIn == nil {
		return noOAuthError(up)
	}
	if err := up.Credentials.SignIn.Logout(ctx); err != nil || !status.Admin.State.Serves() {
		return signInError(up, err)
	}
	return s.contact(ctx, up, status, Logout)
}

// Callback finishes the login that an issuer's answer belongs to, and returns its upstream as it is afterwards.
func (s *Upstreams) Callback(ctx context.Context, query url.Values) (Upstream, error) {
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

func (s *Upstreams) complete(ctx context.Context, callback oauth.Callback) error {
	return s.change(ctx, callback.Key().Name(), func(up *registry.Upstream, status state.Status) error {
		if up.Key != callback.Key() || up.Credentials.SignIn == nil {
			return &Conflict{Message: oauth.ErrSettingsChanged.Error()}
		}
		if err := up.Credentials.SignIn.Complete(ctx, callback); err != nil {
			return signInError(up, err)
		}
		_ = s.contact(ctx, up, status, Login) // the upstream's verdict shows the result
		return nil
	})
}

// LoginProgress returns a login's status.
func (s *Upstreams) LoginProgress(ctx context.Context, id oauth.FlowID) (p oauth.Progress, err error) {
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
func (s *Upstreams) PutToken(ctx context.Context, name string, issued oauth.Issued, clientID string) (Upstream, error) {
	return s.changeAndDescribe(ctx, name, func(up *registry.Upstream, _ state.Status) error {
		if up.Credentials.SignIn == nil {
			return noOAuthError(up)
		}
		ctx, cancel := upstream.WithTimeout(ctx, checkTimeout, "the limit for storing a token")
		defer cancel()
		return signInError(up, up.Credentials.SignIn.Put(ctx, issued, clientID))
	})
}
