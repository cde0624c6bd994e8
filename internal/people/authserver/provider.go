package authserver

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/people/sso"
	"example.com/breakwater/internal/request/call"
)

const (
	// visitLifetime is how long a person has for signing in at the provider.
	visitLifetime = 10 * time.Minute
	// maxVisits keeps abandoned visits' cookies from exceeding proxies' limits on headers.
	maxVisits = 5

	visitCookiePrefix = "signin_"
	maxNextSize       = 500
)

// visit is a browser's visit to the provider. It is kept in a cookie that is named after its state parameter, and that is set only
// after consent. So the provider's answer counts only in the browser that has consented, and several visits can be under way.
type visit struct {
	sso.Attempt
	// Request is the client's request that the person has allowed. Without one, the browser itself is signed in, and goes on to Next.
	Request *request `json:"request,omitempty"`
	Next    string   `json:"next,omitempty"`
}

var errStartAgain = &page.Problem{
	Status: http.StatusBadRequest, Title: "This sign-in is no longer valid",
	Advice: "It has been finished already, has taken too long, or was begun in another browser. Please start again from the program or the page that you came from.",
}

func (s *Server) signInToPages(w http.ResponseWriter, r *http.Request) error {
	next := r.URL.Query().Get("next")
	path, _, _ := strings.Cut(next, "?")
	isOwnPage := path == "/ui" || path == call.AccountPath
	if !isOwnPage || len(next) > maxNextSize {
		next = call.AccountPath
	}
	return s.leaveForProvider(w, r, visit{Next: next})
}

func (s *Server) leaveForProvider(w http.ResponseWriter, r *http.Request, v visit) error {
	wanted := sso.Once
	if v.Request != nil {
		wanted = sso.Lasting
	}
	address, attempt, err := s.Provider.Begin(r.Context(), wanted)
	if err != nil {
		return s.failedVisit(v, err)
	}
	v.Attempt = attempt
	if err := browser.Remember(s.Browsers.Site, w, r, visitCookiePrefix+v.State, v, visitLifetime); errors.Is(err, browser.ErrTooLarge) {
		return badRequestPage(errors.New("state and redirect_uri together are too long"))
	} else if err != nil {
		return err
	}
	earlier := s.Browsers.CookieNames(r, visitCookiePrefix)
	for _, name := range earlier[:max(len(earlier)-(maxVisits-1), 0)] {
		s.Browsers.Forget(w, r, name)
	}
	page.Redirect(w, address)
	return nil
}

func (s *Server) returnFromProvider(w http.ResponseWriter, r *http.Request) error {
	cookie := visitCookiePrefix + r.URL.Query().Get("state")
	v, ok := browser.Recall[visit](s.Browsers.Site, r, cookie)
	if !ok {
		return errStartAgain
	}
	next, err := s.finishVisit(w, r, v)
	s.Browsers.Forget(w, r, cookie) // after finishVisit has set the session's cookie, since some front ends pass on only the first cookie
	if err == nil {
		page.Redirect(w, next)
	}
	return err
}

// finishVisit returns the address to which the browser goes on.
func (s *Server) finishVisit(w http.ResponseWriter, r *http.Request, v visit) (next string, _ error) {
	ctx := r.Context()
	login, err := s.Provider.Finish(ctx, v.Attempt, r.URL.Query())
	if err != nil {
		return "", s.failedVisit(v, err)
	}
	person := login.Person
	if !s.Callers.Admits(person) {
		s.Log.Info("a person was refused, since none of their groups has rules", "caller", person.Name, "email", person.Email, "groups", person.Groups)
		return "", &page.Problem{
			Status: http.StatusForbidden, Title: "You do not have access to this gateway", Next: s.backLink(v, "access_denied", "none of the person's groups may use this gateway"),
			Advice: "You are signed in as " + person.Shown() + ", but none of your groups may use it. Ask whoever runs the gateway to add you.",
		}
	}
	if err := s.Browsers.CountAction(person.Name); err != nil {
		return "", err
	}
	_ = s.Index.Enlist(ctx, callerdata.Listed{Name: person.Name, Email: person.Email}) // a failure must not stop the sign-in: the dashboard is needed most while the store is down
	if v.Request == nil {
		return s.Issuer + v.Next, s.Browsers.SignInPerson(w, r, person)
	}
	code, err := s.Grants.Begin(ctx, v.Request.Consent, login)
	return s.answer(*v.Request, url.Values{"code": {code}}), err
}

// failedVisit returns the page for an error of the provider.
func (s *Server) failedVisit(v visit, err error) error {
	switch {
	case is[sso.Refused](err):
		return &page.Problem{
			Status: http.StatusForbidden, Title: "You have not been signed in", Detail: err.Error(), Next: s.backLink(v, "access_denied", "the provider has not signed the person in"),
			Advice: "The sign-in was cancelled, or your company’s sign-in service has refused it.",
		}
	case is[sso.Unavailable](err):
		s.Log.Error("nobody can sign in with sso", "error", err)
		return &page.Problem{
			Status: http.StatusBadGateway, Title: "Signing in does not work at the moment", Detail: err.Error(),
			Next:   s.backLink(v, "temporarily_unavailable", "the gateway cannot use the sign-in provider"),
			Advice: "The gateway cannot use your company’s sign-in service. Try again in a minute. If that does not help, tell whoever runs the gateway.",
		}
	default:
		return err
	}
}

// backLink returns the link to where a failed visit began. A link to a client carries the OAuth error.
func (s *Server) backLink(v visit, code, description string) page.Link {
	if v.Request == nil {
		return page.Link{Label: "Go back", Address: s.Issuer + v.Next}
	}
	return page.Link{Label: "Back to the program", Address: s.answer(*v.Request, refusal(code, description).asParams())}
}
