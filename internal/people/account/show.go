package account

import (
	"context"
	_ "embed"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/people/authserver"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/oauth"
)

var (
	//go:embed signin.html
	signInHTML string
	signInPage = page.New[signInView](signInHTML)

	//go:embed account.html
	accountHTML string
	accountPage = page.New[accountView](accountHTML)
)

// forms is what every form of a page needs.
type forms struct {
	Base, FormToken string
	Link            link
}

func (p *Pages) formsFor(w http.ResponseWriter, r *http.Request, l link) forms {
	return forms{p.Browsers.Base(r), p.Browsers.FormToken(w, r), l}
}

type signInView struct {
	forms
	// SSO is the address at which to sign in with the provider, or "".
	SSO       string
	TakesKeys bool
	// Refusal is why the key that was entered is not accepted.
	Refusal error
}

func (p *Pages) showSignIn(w http.ResponseWriter, r *http.Request, l link, refusal error) error {
	access, status := p.Callers.Access(), http.StatusOK
	view := signInView{forms: p.formsFor(w, r, l), TakesKeys: access.HasKeys() || access.JWT.Issuer != "", Refusal: refusal}
	if access.SSO.Issuer != "" {
		view.SSO = view.Base + authserver.SignInPath + "?" + url.Values{"next": {l.path()}}.Encode()
	}
	if refusal != nil {
		status = http.StatusForbidden
	}
	return signInPage.Show(w, status, view)
}

type accountView struct {
	forms
	Who *caller.Caller
	// ForSomeoneElse is set if the link was given to another caller. The page then offers nothing but signing out.
	ForSomeoneElse bool
	// JustConnected is the name of an upstream, or "".
	JustConnected string
	Services      []service
	HasClients    bool
	Clients       []grant.Grant
}

// service is an upstream that the caller can connect. The page calls upstreams services.
type service struct {
	Name                  string
	TakesSecret, IsWanted bool
	condition             oauth.Condition
}

func (s service) IsConnected() bool { return s.condition != oauth.SignedOut }
func (s service) Works() bool       { return s.condition == oauth.SignedIn }
func (s service) LacksScope() bool  { return s.condition == oauth.LacksScope }

func (p *Pages) show(w http.ResponseWriter, r *http.Request) error {
	l := linkIn(r.URL.Query())
	who, err := p.Browsers.Visitor(r)
	if err != nil {
		return p.showSignIn(w, r, l, nil)
	}
	view := accountView{forms: p.formsFor(w, r, l), Who: who, ForSomeoneElse: l.Owner != "" && l.Owner != call.LinkOwner(who.Name)}
	if view.ForSomeoneElse {
		return accountPage.Show(w, http.StatusForbidden, view)
	}
	if view.Services, err = p.services(r.Context(), who, l.Upstream); err != nil {
		return err
	}
	if name := r.URL.Query().Get("connected"); slices.ContainsFunc(view.Services, func(s service) bool { return s.Name == name && s.Works() }) {
		view.JustConnected = name
	}
	sso := p.Callers.Access().SSO.Issuer
	view.HasClients = sso != "" && strings.HasPrefix(string(who.Name), sso+"#")
	if view.HasClients {
		if view.Clients, err = p.Grants.List(r.Context(), who.Name); err != nil {
			return err
		}
	}
	return accountPage.Show(w, http.StatusOK, view)
}

// services returns the upstreams that a caller can connect, the wanted one first.
func (p *Pages) services(ctx context.Context, who *caller.Caller, wanted string) (all []service, _ error) {
	if err := p.Registry.Sync(ctx); err != nil {
		return nil, err
	}
	for _, u := range p.Registry.Snapshot().All {
		if !mayConnect(who, u) {
			continue
		}
		account := u.Credentials.Accounts.Of(who.Name)
		condition, err := account.Condition(ctx)
		if err != nil {
			return nil, err
		}
		s := service{Name: u.Name, TakesSecret: account.TakesSecret(), IsWanted: u.Name == wanted, condition: condition}
		if s.IsWanted {
			all = slices.Insert(all, 0, s)
		} else {
			all = append(all, s)
		}
	}
	return all, nil
}
