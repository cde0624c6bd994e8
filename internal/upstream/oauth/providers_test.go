package oauth_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
)

var preregistered = config.OAuth{ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret}

// watch records the bodies of the requests to a path of the issuer. script may answer a request, and reports whether it has.
func (f *fixture) watch(path string, script func(w http.ResponseWriter, r *http.Request, body string) bool) (bodies func() []string) {
	var mu sync.Mutex
	var seen []string
	f.issuer.On(path, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		mu.Lock()
		seen = append(seen, string(body))
		mu.Unlock()
		if script == nil || !script(w, r, string(body)) {
			f.issuer.Answer(w, r)
		}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
}

// refuseIf returns a script for watch, which answers the requests that refused picks with an OAuth error.
func refuseIf(status int, code string, refused func(r *http.Request) bool) func(http.ResponseWriter, *http.Request, string) bool {
	return func(w http.ResponseWriter, r *http.Request, _ string) bool {
		if !refused(r) {
			return false
		}
		answer(status, fmt.Sprintf(`{"error":%q}`, code))(w, r)
		return true
	}
}

// invitation starts a login, and returns the query of its authorization request.
func (f *fixture) invitation() url.Values {
	f.t.Helper()
	invitation, err := f.instance().Login(f.t.Context(), f.store, gateway, false)
	require.NoError(f.t, err)
	return f.query(invitation.URL)
}

func (f *fixture) loginError() error {
	_, err := f.instance().Login(f.t.Context(), f.store, gateway, false)
	return err
}

func TestRegistrationNamesItsScopesAndPrefersTheForm(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.issuer.Describe(`{"token_endpoint_auth_methods_supported":["client_secret_basic","client_secret_post"]}`)
	registrations := f.watch("/register", nil)
	f.invitation()
	require.Equal(t, `["basic","client_secret_post"]`, gjson.Get(registrations()[0], "[scope,token_endpoint_auth_method]").Raw)
}

func TestRegistrationIsSentAgainWithoutScopesThatAreRefused(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.watch("/register", func(w http.ResponseWriter, r *http.Request, body string) bool {
		return refuseIf(http.StatusBadRequest, "invalid_client_metadata", func(*http.Request) bool { return gjson.Get(body, "scope").Exists() })(w, r, body)
	})
	first := f.invitation().Get("client_id")
	require.Equal(t, first, f.invitation().Get("client_id"))
	require.Equal(t, 2, f.issuer.Count("/register"))
}

func TestClientThatIsLimitedToItsScopesIsRegisteredAgainForMore(t *testing.T) {
	for limited, registrations := range map[bool]int{true: 2, false: 1} {
		f := newFixture(t, config.OAuth{})
		f.issuer.LimitClients(limited)
		s := f.signedIn()
		challenge := upstream.Challenge{Bearer: true, InsufficientScope: true, Scope: "admin"}
		_, err := s.Refused(t.Context(), upstream.TokenRefusal{Challenge: challenge, Sent: f.requireAccepted(s)})
		require.NoError(t, err)
		f.requireAccepted(f.signedIn())
		require.Equal(t, registrations, f.issuer.Count("/register"))
	}
}

func TestIssuerThatWantsTheClientIDBesideTheHeader(t *testing.T) {
	for code, status := range map[string]int{"unauthorized_client": 401, "invalid_client": 400, "invalid_request": 400} {
		f := newFixture(t, preregistered)
		f.watch("/token", refuseIf(status, code, func(r *http.Request) bool { return r.PostFormValue("client_id") == "" }))
		s := f.signedIn()
		f.expireToken()
		f.requireAccepted(s)
	}
}

func TestRefusedResourceNamesItsKeyAndNeedsNoNewLogin(t *testing.T) {
	for _, code := range []string{"invalid_target", "invalid_request", "invalid_resource"} {
		f := newFixture(t, config.OAuth{})
		s := f.signedIn()
		f.watch("/token", func(w http.ResponseWriter, r *http.Request, body string) bool {
			refused := refuseIf(http.StatusBadRequest, code, func(r *http.Request) bool { return r.PostFormValue("resource") != "" })(w, r, body)
			r.PostForm.Set("resource", f.upstream.URL)
			return refused
		})
		f.expireToken()
		require.ErrorContains(t, f.requireFault(s, upstream.IssuerUnavailable), "oauth.resource: false")
		require.ErrorContains(t, f.complete(s, f.approve(s)), "oauth.resource: false")

		f.connection.OAuth.Resource = config.NoResource
		f.clock.Advance(time.Minute)
		f.requireAccepted(f.instance())
		require.False(t, f.invitation().Has("resource"))
	}
}

func TestRefusedAuthorizationNamesAKey(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	for code, key := range map[string]string{
		"invalid_target": "oauth.resource", "invalid_scope": "oauth.scopes", "invalid_request": "oauth.auth_params", "unauthorized_client": "oauth.client_id",
		"access_denied": "unless a person declined it", "temporarily_unavailable": "run the login again",
	} {
		callback := f.approve(f.instance())
		callback.Set("error", code)
		require.ErrorContains(t, f.complete(f.instance(), callback), key)
	}
}

func TestConfiguredParametersGoWithEachRequest(t *testing.T) {
	f := newFixture(t, config.OAuth{
		Resource: "api://docs", AuthParams: map[string]string{"access_type": "offline"}, TokenParams: map[string]string{"audience": "hush-audience"},
	})
	forms := f.watch("/token", nil)
	request := f.invitation()
	require.Equal(t, []string{"api://docs", "offline", ""}, []string{request.Get("resource"), request.Get("access_type"), request.Get("audience")})
	s := f.signedIn()
	f.expireToken()
	_, err := authorization(t.Context(), s)
	require.NoError(t, err)
	require.Len(t, forms(), 2)
	for _, body := range forms() {
		form := f.query("?" + body)
		require.Equal(t, []string{"api://docs", "", "hush-audience"}, []string{form.Get("resource"), form.Get("access_type"), form.Get("audience")})
	}

	f.issuer.On("/token", answer(http.StatusBadRequest, `{"error":"invalid_grant","error_description":"not for hush-audience"}`))
	f.expireToken()
	requireHidden(t, f.requireFault(s, upstream.Unauthorized).Error(), []string{"hush-audience"})
}

func TestTokenParamsAreNotSentToAnEarlierIssuer(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.signedIn()
	forms := f.watch("/token", nil)
	f.connection.OAuth = config.OAuth{Issuer: f.issuer.URL + "/next", TokenParams: map[string]string{"assertion": "hush-assertion"}}
	f.expireToken()
	f.requireAccepted(f.instance())
	require.NotContains(t, forms()[0], "hush")
}

func TestOfflineAccessAndConsent(t *testing.T) {
	for name, c := range map[string]struct {
		settings      config.OAuth
		scope, prompt string
	}{
		"discovered scopes get both":  {config.OAuth{}, "basic offline_access", "consent"},
		"explicit scopes get neither": {config.OAuth{Scopes: []string{"a"}}, "a", ""},
		"explicit offline_access":     {config.OAuth{Scopes: []string{"offline_access", "a"}}, "offline_access a", "consent"},
		"another prompt":              {config.OAuth{AuthParams: map[string]string{"prompt": "login"}}, "basic offline_access", "login"},
		"no prompt":                   {config.OAuth{AuthParams: map[string]string{"prompt": ""}}, "basic offline_access", ""},
		"the endpoint's own query":    {config.OAuth{AuthURL: gateway + "/a?scope=b&prompt=login"}, "b", "login"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.settings)
			f.issuer.Describe(`{"scopes_supported":["basic","offline_access"]}`)
			request := f.invitation()
			require.Equal(t, []string{c.scope}, request["scope"])
			require.ElementsMatch(t, strings.Fields(c.prompt), request["prompt"])
		})
	}
}

func TestOnlyARefusedGrantEndsASignIn(t *testing.T) {
	for _, c := range []struct {
		status int
		code   string
		// tries is how many such answers in a row end the sign-in, or 0 if none do.
		tries int
	}{
		{200, "internal_error", 0}, {400, "server_error", 0}, {503, "invalid_grant", 0}, {429, "too_many", 0},
		{200, "invalid_grant", 1}, {401, "invalid_client", 1}, {400, "interaction_required", 1},
		{200, "bad_refresh_token", 10}, {400, "database_busy", 10},
	} {
		t.Run(fmt.Sprint(c.status, c.code), func(t *testing.T) {
			f := newFixture(t, config.OAuth{})
			s := f.signedIn()
			f.expireToken()
			f.issuer.On("/token", answer(c.status, fmt.Sprintf(`{"error":%q}`, c.code)))
			for try := 1; try <= 12; try++ {
				f.clock.Advance(time.Minute)
				if try == c.tries {
					require.ErrorContains(t, f.requireFault(s, upstream.Unauthorized), c.code)
					return
				}
				require.ErrorContains(t, f.requireFault(s, upstream.IssuerUnavailable), c.code)
			}
			f.issuer.On("/token", nil)
			f.clock.Advance(time.Minute)
			f.requireAccepted(s)
		})
	}
}

func TestMetadataDocumentComesBeforeRegistration(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.issuer.Describe(`{"client_id_metadata_document_supported":true}`)
	const secure = "https://127.0.0.1"
	clientID := func(base string, reregister bool) string {
		invitation, err := f.instance().Login(t.Context(), f.store, base, reregister)
		require.NoError(t, err)
		return f.query(invitation.URL).Get("client_id")
	}
	require.Equal(t, secure+oauth.ClientPath, clientID(secure, false))
	require.Zero(t, f.issuer.Count("/register"))

	registered := clientID(secure, true)
	require.Equal(t, 1, f.issuer.Count("/register"), "reregister is the way past an issuer that cannot fetch the document")
	require.Equal(t, registered, clientID(secure, false))
	clientID(gateway, false)
	require.Equal(t, 2, f.issuer.Count("/register"), "a document needs https")
}
