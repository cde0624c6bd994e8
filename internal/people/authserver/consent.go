package authserver

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/people/page"
	"example.com/breakwater/internal/request/call"
)

const (
	// consentWait is how long the consent page can be answered.
	consentWait = 30 * time.Minute
	// maxStateSize lets the whole request fit into a cookie.
	maxStateSize = 1500

	requestLabel = "authorization request"
)

var s256Challenge = regexp.MustCompile(`^[\w-]{43}$`)

// request is a client's authorization request, once it has been checked.
type request struct {
	grant.Consent
	State string `json:"state,omitempty"`
}

// answer returns the client's redirect URI, with the outcome of its request in the query.
func (s *Server) answer(q request, outcome url.Values) string {
	outcome.Set("iss", s.Issuer)
	if q.State != "" {
		outcome.Set("state", q.State)
	}
	return q.Redirect.With(outcome)
}

func (e *oauthError) asParams() url.Values {
	return url.Values{"error": {e.Code}, "error_description": {e.Description}}
}

type consentView struct {
	Client   oauthclient.Client
	Redirect oauthclient.Redirect
	// Route is "" unless the client asks for only one route.
	Route string
	// IsSet is set if Route names a tool set, and not an upstream.
	IsSet bool
	// Manages is set if the client asks for the admin API too.
	Manages                             bool
	Action, Account, FormToken, Request string
}

var (
	//go:embed consent.html
	consentHTML string
	consentPage = page.New[consentView](consentHTML)
)

func badRequestPage(err error) *page.Problem {
	return &page.Problem{
		Status: http.StatusBadRequest, Title: "This program cannot sign you in", Detail: err.Error(),
		Advice: "Its request is not valid. Remove this gateway from the program and add it again. If that does not help, tell whoever runs the gateway.",
	}
}

// askForConsent asks every time. The provider knows only the gateway, and so would let any client through on an earlier consent.
func (s *Server) askForConsent(w http.ResponseWriter, r *http.Request) error {
	params := r.URL.Query()
	if err := checkSingle(params); err != nil {
		return badRequestPage(err)
	}
	client, err := oauthclient.Find(r.Context(), params.Get("client_id"), s.Documents)
	if err != nil {
		return badRequestPage(err)
	}
	redirect, err := client.Redirect(params.Get("redirect_uri"))
	if err != nil {
		return badRequestPage(err)
	}
	q, err := s.readRequest(params, client, redirect)
	if mistake, ok := errors.AsType[*oauthError](err); ok {
		if !redirect.IsLoopback() { // anyone can register any address, so this would be an open redirect
			return badRequestPage(err)
		}
		page.Redirect(w, s.answer(q, mistake.asParams()))
		return nil
	}
	sealed, err := browser.Seal(s.Browsers.Site, r, requestLabel, q, consentWait)
	if err != nil {
		return err
	}
	view := consentView{
		Client: client, Redirect: redirect, Manages: q.Resource == caller.AdminAndMCP,
		Action: s.Issuer + AuthorizePath, Account: s.Issuer + call.AccountPath, FormToken: s.Browsers.FormToken(w, r), Request: sealed,
	}
	if route, isOne := strings.CutPrefix(string(q.Resource), "/mcp/"); isOne {
		view.Route, view.IsSet = strings.CutPrefix(route, "sets/")
	}
	return consentPage.Show(w, http.StatusOK, view)
}

// readRequest returns enough of the request to answer it, even with an error.
func (s *Server) readRequest(params url.Values, client oauthclient.Client, redirect oauthclient.Redirect) (request, error) {
	resource, err := s.resourceOf(params.Get("resource"), client.ID)
	q := request{State: params.Get("state"), Consent: grant.Consent{
		Client:   grant.Client{ID: oauthclient.FingerprintOf(client.ID), Name: client.Name, Destination: redirect.Destination()},
		Resource: cmp.Or(resource, caller.AllMCP), Redirect: redirect, Challenge: params.Get("code_challenge"),
	}}
	switch {
	case params.Get("response_type") != "code":
		return q, refusal("unsupported_response_type", "response_type must be code")
	case params.Get("code_challenge_method") != "S256" || !s256Challenge.MatchString(q.Challenge):
		return q, invalidRequest("PKCE is required: send a code_challenge, with the code_challenge_method S256")
	case len(q.State) > maxStateSize || !utf8.ValidString(q.State):
		return q, invalidRequest(fmt.Sprintf("state must be text of at most %d bytes", maxStateSize))
	default:
		return q, err
	}
}

func (s *Server) takeConsent(w http.ResponseWriter, r *http.Request) error {
	form, err := s.Browsers.ReadForm(w, r)
	if err != nil {
		return err
	}
	q, ok := browser.Open[request](s.Browsers.Site, r, requestLabel, form.Get("request"))
	switch {
	case !ok:
		return errStartAgain
	case form.Get("answer") != "allow":
		page.Redirect(w, s.answer(q, refusal("access_denied", "the person has not allowed it").asParams()))
		return nil
	default:
		return s.leaveForProvider(w, r, visit{Request: &q})
	}
}
