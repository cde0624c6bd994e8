package oauth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/upstream/oauth"
)

const (
	firstMetadataPath = "/.well-known/oauth-authorization-server"
	resourcePath      = "/.well-known/oauth-protected-resource"
)

// serveUpstream makes the upstream refuse every request, except at the given paths.
func (f *fixture) serveUpstream(paths map[string]http.HandlerFunc) {
	f.upstream.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if serve := paths[r.URL.Path]; serve != nil {
			serve(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
}

func resourceMetadata(resource string, issuers ...string) http.HandlerFunc {
	return answer(http.StatusOK, fmt.Sprintf(`{"resource":%q,"authorization_servers":["%s"],"scopes_supported":["basic"]}`, resource, strings.Join(issuers, `","`)))
}

func TestDiscoveryGoesOnPastWhatIsNotMetadata(t *testing.T) {
	for name, stray := range map[string]http.HandlerFunc{
		"a page":           answer(http.StatusOK, "<html>"),
		"other JSON":       answer(http.StatusOK, `{"status":"ok"}`),
		"a list":           answer(http.StatusOK, `[]`),
		"a server error":   answer(http.StatusInternalServerError, ""),
		"a dropped call":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"another's":        answer(http.StatusOK, `{"issuer":"`+gateway+`","resource":"`+gateway+`"}`),
		"a redirect cycle": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, config.OAuth{})
			f.serveUpstream(map[string]http.HandlerFunc{resourcePath + "/mcp": stray, resourcePath: resourceMetadata(f.upstream.URL, f.issuer.URL)})
			f.issuer.On(firstMetadataPath, stray)
			require.Equal(t, "basic", f.invitation().Get("scope"))
		})
	}
}

func TestWellKnownAddressesFollowTheOneInTheChallenge(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	for _, named := range []string{"metadata", f.issuer.URL + "/missing"} {
		paths := map[string]http.HandlerFunc{"/mcp": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", named))
			w.WriteHeader(http.StatusUnauthorized)
		}}
		paths[resourcePath] = resourceMetadata(f.upstream.URL, f.issuer.URL)
		f.serveUpstream(paths)
		require.Equal(t, "basic", f.invitation().Get("scope"), named)
	}
}

func TestOneFieldOfTheWrongTypeDoesNotSpoilMetadata(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.issuer.Describe(`{"scopes_supported":"basic"}`)
	f.requireAccepted(f.signedIn())
}

func TestIssuerThatIsDownIsNotTakenForOneWithoutMetadata(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.issuer.On(metadataPath, answer(http.StatusBadGateway, ""))
	var failure *oauth.Error
	require.ErrorAs(t, f.loginError(), &failure)
	require.Contains(t, failure.Message, "HTTP 502")
	require.False(t, failure.Permanent)
}

func TestMetadataThatNamesAnotherIssuerNeedsTheIssuerKey(t *testing.T) {
	for name, c := range map[string]struct{ named, trusted, inCallback string }{
		"another name":        {"/other", "/other", "/other"},
		"a pattern, as it is": {"/{tenantid}/v2", "/{tenantid}/v2", "/acme/v2"},
		"one tenant":          {"/{tenantid}/v2", "/acme/v2", "/acme/v2"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, config.OAuth{})
			f.issuer.Describe(fmt.Sprintf(`{"issuer":%q}`, f.issuer.URL+c.named))
			require.ErrorContains(t, f.loginError(), fmt.Sprintf("set oauth.issuer to %q", f.issuer.URL+c.named))
			f.connection.OAuth.Issuer = f.issuer.URL + "/mistyped"
			require.ErrorContains(t, f.loginError(), "but oauth.issuer is")

			f.connection.OAuth.Issuer = f.issuer.URL + c.trusted
			s := f.instance()
			foreign, own := f.approve(s), f.approve(s)
			foreign.Set("iss", f.issuer.URL+"/a/b/v2")
			require.ErrorContains(t, f.complete(s, foreign), "does not come from the issuer")
			own.Set("iss", f.issuer.URL+c.inCallback)
			require.NoError(t, f.complete(s, own))
			f.expireToken()
			f.requireAccepted(s)
		})
	}
}

func TestConfiguredIssuerIsUsedWhicheverTheUpstreamNames(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	other := oauthtest.Start(t, f.clock.Now)
	f.connection.OAuth.Issuer = f.issuer.URL
	for _, described := range []http.HandlerFunc{
		resourceMetadata(f.upstream.URL, other.URL, f.issuer.URL), resourceMetadata(f.upstream.URL, other.URL), http.NotFound,
	} {
		f.serveUpstream(map[string]http.HandlerFunc{resourcePath: described})
		f.signedIn()
	}
	require.Equal(t, []int{1, 0}, []int{f.issuer.Count("/register"), other.Count("/register")})
}

func TestServerThatOnlyClaimsTheIssuersNameGetsNoClientSecret(t *testing.T) {
	f := newFixture(t, clientCredentials)
	f.connection.OAuth.Issuer = f.issuer.URL
	other := oauthtest.Start(t, f.clock.Now)
	other.Describe(fmt.Sprintf(`{"issuer":%q}`, f.issuer.URL))
	other.Protect(f.upstream)
	require.NoError(t, f.loginError())
	require.Equal(t, 1, f.issuer.Count("/token"), "the issuer's own address comes first, also at the first login")

	f.issuer.On(metadataPath, answer(http.StatusBadGateway, ""))
	require.ErrorContains(t, f.loginError(), "its issuer has changed")
	require.Zero(t, other.Count("/token"))
}

func TestMetadataOfAnotherResourceNeedsTheResourceKey(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.serveUpstream(map[string]http.HandlerFunc{resourcePath: resourceMetadata("api://docs", f.issuer.URL)})
	require.ErrorContains(t, f.loginError(), "set oauth.resource")
	f.connection.OAuth.Resource = "api://docs"
	require.Equal(t, "api://docs", f.invitation().Get("resource"))
}

func TestConfiguredEndpointKeepsTheRestOfDiscovery(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.issuer.Describe(`{"code_challenge_methods_supported":[]}`)
	require.ErrorContains(t, f.loginError(), "set oauth.auth_url")
	for _, tokenURL := range []string{"", f.issuer.URL + "/token"} {
		f.connection.OAuth = config.OAuth{AuthURL: f.issuer.URL + "/authorize", TokenURL: tokenURL}
		require.Equal(t, "basic", f.invitation().Get("scope"))
		s := f.signedIn()
		f.requireAccepted(s)
		require.NoError(t, s.Logout(t.Context()))
	}
	require.Equal(t, 2, f.issuer.Count("revoked"))
}

func TestConfiguredEndpointsOfAnotherIssuerShareNothingWithTheDiscoveredOne(t *testing.T) {
	f := newFixture(t, preregistered)
	own := oauthtest.Start(t, f.clock.Now)
	f.connection.OAuth.AuthURL, f.connection.OAuth.TokenURL = own.URL+"/authorize", own.URL+"/token"
	s := f.instance()
	invitation, err := s.Login(t.Context(), f.store, gateway, false)
	require.NoError(t, err)
	require.NoError(t, f.complete(s, f.query(own.Approve(invitation.URL))))
	require.NoError(t, s.Logout(t.Context()))
	require.Zero(t, f.issuer.Count("/token")+f.issuer.Count("/revoke"))
}

func TestUpstreamWithoutMetadataHasDefaultEndpoints(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.serveUpstream(nil)
	_, err := f.instance().LoginWithoutMetadata(t.Context(), f.store, gateway, false)
	require.ErrorIs(t, err, oauth.ErrNotOffered)

	f.serveUpstream(map[string]http.HandlerFunc{"/register": f.issuer.ServeHTTP, "/token": f.issuer.ServeHTTP})
	require.ErrorIs(t, f.loginError(), oauth.ErrNotOffered, "nothing is guessed until the upstream is known to want credentials")
	require.Zero(t, f.issuer.Count("/register"))
	invitation, err := f.instance().LoginWithoutMetadata(t.Context(), f.store, gateway, false)
	require.NoError(t, err)
	require.Contains(t, invitation.URL, strings.TrimSuffix(f.upstream.URL, "/mcp")+"/authorize?")

	f.connection.OAuth = clientCredentials
	require.NoError(t, f.loginError())
	f.serveUpstream(nil)
	require.ErrorContains(t, f.loginError(), "set oauth.token_url")
}

func TestConfiguredEndpointAtAnUpstreamWithoutMetadataKeepsTheOtherDefaults(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.serveUpstream(map[string]http.HandlerFunc{"/register": f.issuer.ServeHTTP})
	origin := strings.TrimSuffix(f.upstream.URL, "/mcp")
	login := func(settings config.OAuth) (oauth.Invitation, error) {
		f.connection.OAuth = settings
		return f.instance().LoginWithoutMetadata(t.Context(), f.store, gateway, false)
	}
	for want, settings := range map[string]config.OAuth{
		"/approve?":   {AuthURL: origin + "/approve"},
		"/authorize?": {TokenURL: origin + "/exchange"},
		"/both?":      {AuthURL: origin + "/both", TokenURL: origin + "/exchange"},
	} {
		invitation, err := login(settings)
		require.NoError(t, err, want)
		require.Contains(t, invitation.URL, origin+want)
	}
	_, err := login(config.OAuth{AuthURL: f.issuer.URL + "/authorize"})
	require.ErrorContains(t, err, "set oauth.token_url too", "the upstream must not get another issuer's code")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestDiscoveryGoesOnPastAnAddressThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == firstMetadataPath {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			w := httptest.NewRecorder()
			answer(http.StatusOK, `{"issuer":"`+gateway+`"}`)(w, r)
			return w.Result(), nil
		})}
		_, err := oauth.FetchMetadata(t.Context(), client, gateway)
		require.NoError(t, err)
	})
}
