// Package account serves /account, where callers connect their own accounts at upstreams, and see and revoke their clients.
package account

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
)

// Pages serves the page and its forms.
type Pages struct {
	Browsers *browser.Sessions
	Callers  *caller.Directory
	Registry *registry.Registry
	Grants   *grant.Service
	Logins   oauth.Logins
	// Index stores the email of everyone who connects an account.
	Index callerdata.Store
	Log   *slog.Logger
	Audit *audit.Trail
}

// Routes returns the handlers by their patterns, such as "GET /account".
func (p *Pages) Routes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{}
	for pattern, serve := range map[string]page.Handler{
		"GET " + call.AccountPath:                  p.show,
		"POST " + call.AccountPath + "/signin":     p.signIn,
		"POST " + call.AccountPath + "/signout":    p.act(p.signOut),
		"POST " + call.AccountPath + "/connect":    p.act(p.connect),
		"POST " + call.AccountPath + "/disconnect": p.act(p.disconnect),
		"POST " + call.AccountPath + "/revoke":     p.act(p.revoke),
	} {
		routes[pattern] = page.Serve(p.Log, func(w http.ResponseWriter, r *http.Request) error {
			if !p.Callers.Access().Configured || p.Browsers.Keys.Empty() || p.Browsers.Base(r) == "" {
				return errNotSetUp
			}
			return serve(w, r)
		})
	}
	return routes
}

var errNotSetUp = &page.Problem{
	Status: http.StatusNotFound, Title: "This gateway has no accounts", Advice: "There is nothing for you to connect here.",
	Detail: "this page needs sso, jwt or callers in the config, BREAKWATER_SECRET_KEY, and BREAKWATER_PUBLIC_URL on an exposed gateway",
}

// link is the query of the link that a caller gets with needs_sign_in. Both fields may be "".
type link struct {
	// Upstream is the one to connect, and Owner the call.LinkOwner of the caller who was given the link.
	Upstream, Owner string
}

func linkIn(params url.Values) link { return link{params.Get("connect"), params.Get("for")} }

// path returns the address of the page, relative to the gateway's public URL.
func (l link) path() string {
	if l.Upstream == "" {
		return call.AccountPath
	}
	return call.AccountPath + "?" + url.Values{"connect": {l.Upstream}, "for": {l.Owner}}.Encode()
}

// action is a form that someone who is signed in has posted.
type action struct {
	who  *caller.Caller
	form url.Values
}

// act returns the handler for a form. It checks the form's origin, the sign-in and the rate limit before it calls do.
func (p *Pages) act(do func(http.ResponseWriter, *http.Request, action) error) page.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		form, err := p.Browsers.ReadForm(w, r)
		if err != nil {
			return err
		}
		who, err := p.Browsers.Visitor(r)
		if err != nil {
			return p.signedOut(r)
		}
		if err := p.Browsers.CountAction(who.Name); err != nil {
			return err
		}
		return do(w, r, action{who, form})
	}
}

func (p *Pages) record(r *http.Request, who *caller.Caller, action audit.Action, upstream string) {
	p.Audit.Record(r.Context(), audit.Entry{Actor: string(who.Name), Email: who.Email, Action: action, Target: upstream})
}

func (p *Pages) signedOut(r *http.Request) error {
	return p.problem(r, http.StatusForbidden, "You are not signed in", "Nothing has been changed. Sign in on your account page, then try again.")
}

// problem returns a page that leads back to the account page.
func (p *Pages) problem(r *http.Request, status int, title, advice string) *page.Problem {
	return &page.Problem{Status: status, Title: title, Advice: advice, Next: page.Link{Label: "Your account", Address: p.Browsers.Base(r) + call.AccountPath}}
}

func (p *Pages) signIn(w http.ResponseWriter, r *http.Request) error {
	form, err := p.Browsers.ReadForm(w, r)
	if err != nil {
		return err
	}
	err = p.Browsers.SignInWithKey(w, r, strings.TrimSpace(form.Get("key")))
	if _, isBad := errors.AsType[caller.BadCredential](err); isBad || errors.Is(err, caller.ErrNoGroup) || errors.Is(err, caller.ErrIssuerUnavailable) {
		return p.showSignIn(w, r, linkIn(form), err)
	} else if err != nil {
		return err
	}
	page.Redirect(w, p.Browsers.Base(r)+linkIn(form).path())
	return nil
}

func (p *Pages) signOut(w http.ResponseWriter, r *http.Request, a action) error {
	if err := p.Browsers.SignOut(w, r); err != nil {
		p.Log.Warn("a browser has dropped its session, but a copy of its cookie would work until it expires", "caller", a.who.Name, "error", err)
	}
	p.record(r, a.who, audit.BrowserSignedOut, "")
	page.Redirect(w, p.Browsers.Base(r)+linkIn(a.form).path())
	return nil
}

func (p *Pages) revoke(w http.ResponseWriter, r *http.Request, a action) error {
	if err := p.Grants.End(r.Context(), a.who.Name, a.form.Get("grant"), "the person has revoked it"); err != nil {
		return err
	}
	page.Redirect(w, p.Browsers.Base(r)+call.AccountPath)
	return nil
}
