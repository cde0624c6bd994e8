package oauth_test

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

// awkwardSecret reads differently under each way of escaping it.
const awkwardSecret = "hush + hush/hush=%41"

// clientReaders are the places where issuers look for a client's credentials.
var clientReaders = map[string]func(r *http.Request) (id, secret string){
	"the form": func(r *http.Request) (string, string) {
		return r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	},
	"the header alone": func(r *http.Request) (string, string) {
		id, secret, _ := r.BasicAuth()
		secret, _ = url.QueryUnescape(secret)
		return id + r.PostFormValue("client_id"), secret
	},
	"the header, with the id in the form and no decoding of plus signs": func(r *http.Request) (string, string) {
		_, secret, _ := r.BasicAuth()
		secret, _ = url.PathUnescape(secret)
		return r.PostFormValue("client_id"), secret
	},
	"the header, without decoding": func(r *http.Request) (string, string) {
		id, secret, _ := r.BasicAuth()
		return id, secret
	},
}

// readClientFrom makes the issuer take awkwardSecret only from one place. It answers a request without a client id with the code.
func (f *fixture) readClientFrom(read func(*http.Request) (id, secret string), code string) {
	script := func(w http.ResponseWriter, r *http.Request) {
		switch id, secret := read(r); {
		case id == "":
			answer(http.StatusBadRequest, `{"error":"`+code+`"}`)(w, r)
		case id != oauthtest.ClientID || secret != awkwardSecret:
			answer(http.StatusBadRequest, `{"error":"invalid_client"}`)(w, r)
		default:
			r.SetBasicAuth(oauthtest.ClientID, oauthtest.ClientSecret)
			f.issuer.Answer(w, r)
		}
	}
	f.issuer.On("/token", script)
	f.issuer.On("/revoke", script)
}

func TestClientAuthenticationIsFoundOnceAndServesRefreshAndRevocation(t *testing.T) {
	for name, read := range clientReaders {
		for _, code := range []string{"invalid_client", "invalid_request"} {
			t.Run(name+", "+code, func(t *testing.T) {
				f := newFixture(t, config.OAuth{ClientID: oauthtest.ClientID, ClientSecret: awkwardSecret})
				f.readClientFrom(read, code)
				f.signedIn()
				tries := f.issuer.Count("/token")
				f.expireToken()
				f.requireAccepted(f.instance())
				require.NoError(t, f.instance().Logout(t.Context()))
				require.Equal(t, []int{tries + 1, 1, 1}, []int{f.issuer.Count("/token"), f.issuer.Count("/revoke"), f.issuer.Count("revoked")})
			})
		}
	}
}

func TestWrongSecretNamesItsKeyWhereverTheIssuerReadsIt(t *testing.T) {
	for name, read := range clientReaders {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, clientCredentials)
			f.readClientFrom(read, "invalid_request")
			require.ErrorContains(t, f.loginError(), "check oauth.client_id and oauth.client_secret")
		})
	}
}

func TestSignInOutlivesAChangeOfTheClientsAuthentication(t *testing.T) {
	f := newFixture(t, config.OAuth{ClientID: oauthtest.ClientID, ClientSecret: awkwardSecret})
	f.readClientFrom(clientReaders["the form"], "invalid_client")
	s := f.signedIn()
	f.readClientFrom(clientReaders["the header alone"], "invalid_client")
	f.expireToken()
	f.requireAccepted(s)
}

func TestRevocationAtAnIssuerThatWantsASecretFieldFromEveryClient(t *testing.T) {
	f := newFixture(t, preregistered)
	f.watch("/revoke", refuseIf(http.StatusBadRequest, "invalid_request", func(r *http.Request) bool {
		return r.ParseForm() != nil || !r.PostForm.Has("client_secret")
	}))
	require.NoError(t, f.signedIn().Logout(t.Context()))
	require.Equal(t, 1, f.issuer.Count("revoked"))
}

func TestTokenIsReadFromAnyAnswerThatPlainlyHasOne(t *testing.T) {
	for name, c := range map[string]struct{ contentType, body string }{
		"JSON as plain text":     {"text/plain", `{"access_token":"token","expires_in":60}`},
		"a form as JSON":         {"application/json", "access_token=token&expires_in=60\n"},
		"a byte-order mark":      {"application/json", "\uFEFF" + `{"access_token":"token","expires_in":60}`},
		"a fraction of a second": {"application/json", `{"access_token":"token","expires_in":59.5}`},
		"fields of another type": {"application/json", `{"access_token":"token","expires_in":"60","token_type":["bearer"],"error":0}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, clientCredentials)
			f.issuer.On("/token", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				_, _ = io.WriteString(w, c.body)
			})
			header, err := authorization(t.Context(), f.instance())
			require.NoError(t, err)
			require.Equal(t, "Bearer token", header)
			require.NotZero(t, f.stored().ExpiresAt)
		})
	}
}

func TestAnswerWithoutAnErrorCodeNamesAKeyAndEndsNoSignIn(t *testing.T) {
	for status, key := range map[int]string{
		http.StatusOK: "oauth.token_url", http.StatusTemporaryRedirect: "oauth.token_url", http.StatusNotFound: "oauth.token_url",
		http.StatusUnauthorized: "oauth.client_secret",
	} {
		f := newFixture(t, preregistered)
		s := f.signedIn()
		f.issuer.On("/token", answer(status, "<html>"))
		f.expireToken()
		require.ErrorContains(t, f.requireFault(s, upstream.IssuerUnavailable), key)
	}
}

func TestRefusedLoginWithoutScopesNamesThatKey(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	f.serveUpstream(map[string]http.HandlerFunc{resourcePath: answer(http.StatusOK, `{"resource":"`+f.upstream.URL+`","authorization_servers":["`+f.issuer.URL+`"]}`)})
	for _, code := range []string{"access_denied", "invalid_request"} {
		callback := f.approve(f.instance())
		callback.Set("error", code)
		require.ErrorContains(t, f.complete(f.instance(), callback), "oauth.scopes")
	}
}

func TestLoginWithoutARefreshTokenSaysHowToGetOne(t *testing.T) {
	f := newFixture(t, preregistered)
	f.issuer.On("/token", answer(http.StatusOK, f.issuer.Response(f.upstream.URL, false)))
	f.signedIn()
	events, err := f.store.Events(t.Context(), state.Range{Limit: 1})
	require.NoError(t, err)
	require.Contains(t, events[0].Message, "oauth.auth_params")
}
