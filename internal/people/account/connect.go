package account

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/registry"
)

// issuerTimeout is shorter than the timeouts of common load balancers.
const issuerTimeout = 25 * time.Second

// mayConnect reports whether an upstream takes callers' own accounts, and this caller may use it.
func mayConnect(who *caller.Caller, u *registry.Upstream) bool {
	return u != nil && u.Credentials.Accounts != nil && who.AccessTo(u.Name).Any()
}

// find returns an upstream and the caller's account there. The error is the same for
// an upstream that does not exist, and for one that the caller may not use.
func (p *Pages) find(r *http.Request, who *caller.Caller, name string) (*registry.Upstream, *percaller.Account, error) {
	if err := p.Registry.Sync(r.Context()); err != nil {
		return nil, nil, err
	}
	u := p.Registry.Find(name)
	if !mayConnect(who, u) {
		return nil, nil, p.problem(r, http.StatusNotFound, "There is no such service", "It has been removed, or you may not use it.")
	}
	return u, u.Credentials.Accounts.Of(who.Name), nil
}

func (p *Pages) connect(w http.ResponseWriter, r *http.Request, a action) error {
	u, account, err := p.find(r, a.who, a.form.Get("upstream"))
	if err != nil {
		return err
	}
	ctx, cancel := upstream.WithTimeout(r.Context(), issuerTimeout, "the limit for connecting")
	defer cancel()
	if _, err := p.Registry.Statuses(ctx, u); err != nil {
		return err
	}
	if u.Blocked() != nil { // a quarantined upstream must not be able to redirect people
		return p.problem(r, http.StatusConflict, u.Name+" is switched off", "You can connect it once whoever runs the gateway has switched it on.")
	}
	if account.TakesSecret() {
		return p.connected(w, r, a.who, u, account.PutSecret(ctx, a.form.Get("secret")))
	}
	address, err := account.BeginSignIn(ctx, p.Logins, p.Browsers.Base(r))
	if err != nil {
		return p.notConnected(r, u, err)
	}
	page.Redirect(w, address)
	return nil
}

// Callback serves oauth.CallbackPath for a caller's sign-in. It accepts the callback only in a browser where that caller
// is signed in. Otherwise a caller could send the sign-in link to someone else, and get the use of that person's account.
func (p *Pages) Callback(w http.ResponseWriter, r *http.Request) error {
	who, err := p.Browsers.Visitor(r)
	if err != nil {
		return p.signedOut(r)
	}
	callback, err := oauth.ClaimCallback(r.Context(), p.Logins, p.Browsers.Keys, r.URL.Query(), p.Browsers.Now())
	if _, unreadable := errors.AsType[*oauth.Error](err); unreadable || errors.Is(err, oauth.ErrNoLogin) {
		return p.problem(r, http.StatusBadRequest, "This link is no longer valid", "It has been used already, or is more than 30 minutes old. Your account page shows what is connected.")
	} else if err != nil {
		return err
	}
	u, account, err := p.find(r, who, callback.Key().Name())
	if err != nil {
		return err
	}
	return p.connected(w, r, who, u, account.FinishSignIn(r.Context(), callback))
}

// connected answers with the outcome of storing a caller's credentials.
func (p *Pages) connected(w http.ResponseWriter, r *http.Request, who *caller.Caller, u *registry.Upstream, err error) error {
	if err != nil {
		return p.notConnected(r, u, err)
	}
	_ = p.Index.Enlist(r.Context(), callerdata.Listed{Name: who.Name, Email: who.Email}) // if this fails, admins see the name without the email
	p.record(r, who, audit.AccountConnected, u.Name)
	page.Redirect(w, p.Browsers.Base(r)+call.AccountPath+"?"+url.Values{"connected": {u.Name}}.Encode())
	return nil
}

func (p *Pages) notConnected(r *http.Request, u *registry.Upstream, err error) error {
	problem := p.problem(r, http.StatusBadGateway, u.Name+" has not been connected", "Try again. If that does not help, tell whoever runs the gateway.")
	problem.Detail = u.HideCredentials(err.Error())
	switch refusal, fromIssuer := errors.AsType[*oauth.Error](err); {
	case errors.Is(err, oauth.ErrOtherOwner):
		problem.Status, problem.Advice = http.StatusForbidden, "Someone else has begun this, and finishing it would have let them use your account. To connect your own, start from your account page."
	case errors.Is(err, percaller.ErrBadSecret):
		problem.Status, problem.Advice = http.StatusBadRequest, "That does not look like a key. Copy it again, and nothing else with it."
	case fromIssuer && refusal.Code == "access_denied":
		problem.Status, problem.Advice = http.StatusForbidden, "You have cancelled, or "+u.Name+" has refused."
	case fromIssuer, errors.Is(err, oauth.ErrNotOffered), errors.Is(err, oauth.ErrSettingsChanged):
		p.Log.Warn("a caller could not connect an account", "upstream", u.Name, "error", problem.Detail)
	default:
		return err
	}
	return problem
}

func (p *Pages) disconnect(w http.ResponseWriter, r *http.Request, a action) error {
	u, account, err := p.find(r, a.who, a.form.Get("upstream"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), issuerTimeout)
	defer cancel()
	if err := account.Disconnect(ctx); err != nil {
		return err
	}
	p.record(r, a.who, audit.AccountDisconnected, u.Name)
	page.Redirect(w, p.Browsers.Base(r)+call.AccountPath)
	return nil
}
