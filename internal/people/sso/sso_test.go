package sso

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/browsertest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
)

type fixture struct {
	*Provider
	t        *testing.T
	remote   *oauthtest.Provider
	settings config.SSO
}

func newFixture(t *testing.T) *fixture {
	clock := testkit.NewClock()
	f := &fixture{t: t, remote: oauthtest.StartProvider(t, clock.Now)}
	f.settings = config.SSO{Issuer: f.remote.URL, ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret, GroupsClaim: "groups"}
	f.Provider = &Provider{Config: func() config.SSO { return f.settings }, PublicURL: "https://gateway.example", Now: clock.Now}
	f.remote.Hire("ada", "staff")
	return f
}

// answer returns the query with which the provider sends Ada back.
func (f *fixture) answer() (Attempt, url.Values) {
	address, attempt, err := f.Begin(f.t.Context(), Lasting)
	require.NoError(f.t, err)
	b := browsertest.New(f.t)
	b.SetCookies(f.remote.URL, &http.Cookie{Name: "person", Value: "ada"})
	return attempt, b.Open(address).Onward.Query()
}

func (f *fixture) signIn() (Login, error) {
	attempt, answer := f.answer()
	return f.Finish(f.t.Context(), attempt, answer)
}

func respond(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestWhatIsAskedOfTheProvider(t *testing.T) {
	f := newFixture(t)
	asked := func(wanted Lifetime) []string {
		address, _, err := f.Begin(t.Context(), wanted)
		require.NoError(t, err)
		u, err := url.Parse(address)
		require.NoError(t, err)
		return []string{u.Query().Get("scope"), u.Query().Get("prompt"), u.Query().Get("access_type")}
	}
	require.Equal(t, []string{"openid email offline_access", "consent", ""}, asked(Lasting))
	require.Equal(t, []string{"openid email", "", ""}, asked(Once))
	f.settings.Scopes, f.settings.AuthParams = []string{"offline_access", "openid", "x"}, map[string]string{"prompt": "", "access_type": "offline"}
	require.Equal(t, []string{"openid offline_access x", "", "offline"}, asked(Lasting))
}

func TestIssuerThatCallsItselfOtherwiseIsNamed(t *testing.T) {
	f := newFixture(t)
	f.settings.Issuer += "/"
	_, _, err := f.Begin(t.Context(), Once)
	require.ErrorContains(t, err, fmt.Sprintf("calls itself %q", f.remote.URL))
}

func TestAnswerThatIsNotForThisSignIn(t *testing.T) {
	f := newFixture(t)
	for _, issuers := range [][]string{nil, {"https://evil.example"}} {
		attempt, answer := f.answer()
		answer["iss"] = issuers
		_, err := f.Finish(t.Context(), attempt, answer)
		require.ErrorContains(t, err, "does not come from the provider")
	}
	for claims, want := range map[string]string{
		`{"nonce":"other"}`: "another sign-in", `{"aud":"other"}`: "audience", `{"iss":"https://evil.example"}`: "different provider", `{"exp":1}`: "expired", `{"sub":""}`: "subject",
	} {
		f.remote.Set("ada", claims)
		_, err := f.signIn()
		require.ErrorContains(t, err, want)
	}
}

func TestUserInfoFillsInWhatTheIDTokenLacks(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		claims, info string
		status       int
		want         string
	}{
		{`{}`, `{"sub":"ada","email":"b@x","groups":["b"]}`, 200, "b@x [b] <nil>"},
		{`{"groups":["a"]}`, `{"sub":"ada","email":"b@x","groups":["b"]}`, 200, "b@x [a] <nil>"},
		{`{"email":"a@x"}`, `{"sub":"ada","groups":["b"]}`, 200, "a@x [b] <nil>"},
		{`{"email":"a@x","email_verified":false}`, `{}`, 401, " [] <nil>"},
		{`{"groups":["a"]}`, `{}`, 503, " [a] <nil>"},
		{`{}`, `{}`, 503, " [] the provider's userinfo endpoint answered HTTP 503"},
		{`{}`, `{"sub":"eve","groups":["b"]}`, 200, " [] the provider has answered about another person"},
	} {
		f.remote.Set("ada", c.claims)
		f.remote.On("/userinfo", respond(c.status, c.info))
		login, err := f.signIn()
		require.Equal(t, c.want, fmt.Sprint(login.Person.Email, " ", login.Person.Groups, " ", err), c)
	}
}

func TestOnlyARefusalOfThePersonEndsASignIn(t *testing.T) {
	f := newFixture(t)
	login, err := f.signIn()
	require.NoError(t, err)
	for code, want := range map[string]error{"invalid_grant": Refused(""), "invalid_client": Unavailable(""), "server_error": Unavailable(""), "": Unavailable("")} {
		f.remote.On("/token", respond(http.StatusBadRequest, fmt.Sprintf(`{"error":%q,"error_description":%q}`, code, login.RefreshToken+oauthtest.ClientSecret)))
		kept, err := f.Recheck(t.Context(), login)
		require.IsType(t, want, err, code) //nolint:testifylint // the error is not wrapped
		require.NotContains(t, err.Error(), login.RefreshToken)
		require.NotContains(t, err.Error(), oauthtest.ClientSecret)
		require.Equal(t, login, kept)
	}

	f.remote.On("/token", respond(http.StatusOK, `{"access_token":"a","refresh_token":"next"}`))
	for status, fails := range map[int]bool{http.StatusNotFound: false, http.StatusBadGateway: true} {
		f.remote.On("/userinfo", respond(status, ""))
		next, err := f.Recheck(t.Context(), login)
		require.Equal(t, fails, err != nil)
		require.Equal(t, Login{login.Person, "next"}, next)
	}
}

func TestRefreshTokenIsNotSentToAnotherProvider(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	login, err := f.signIn()
	require.NoError(t, err)
	_, err = other.Recheck(t.Context(), login)
	require.ErrorAs(t, err, new(Refused))
	require.Zero(t, other.remote.Count("/token"))
}
