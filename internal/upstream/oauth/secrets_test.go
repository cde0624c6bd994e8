package oauth_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/state"
)

// echoes are the ways in which an issuer's error can carry a text back to the gateway.
var echoes = map[string]func(w http.ResponseWriter, text string){
	"refusal": func(w http.ResponseWriter, text string) {
		answer(http.StatusBadRequest, fmt.Sprintf(`{"error":"invalid_grant","error_description":%q}`, text))(w, nil)
	},
	"error code of a server error": func(w http.ResponseWriter, text string) {
		answer(http.StatusInternalServerError, fmt.Sprintf(`{"error":%q}`, text))(w, nil)
	},
	"malformed redirect": func(w http.ResponseWriter, text string) {
		w.Header().Set("Location", ":"+text)
		w.WriteHeader(http.StatusFound)
	},
	"malformed response": func(w http.ResponseWriter, text string) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprint(conn, text, "\r\n\r\n")
			_ = conn.Close()
		}
	},
}

// echoSecrets has the token endpoint fail with every secret of the request. The returned function lists those secrets.
func (f *fixture) echoSecrets(echo func(http.ResponseWriter, string)) (echoed func() []string) {
	sent := make(chan []string, 1)
	f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
		_, clientSecret, _ := r.BasicAuth()
		secrets := strings.Fields(strings.Join([]string{
			strings.TrimPrefix(r.Header.Get("Authorization"), "Basic "), clientSecret,
			r.PostFormValue("refresh_token"), r.PostFormValue("code"), r.PostFormValue("code_verifier"),
		}, " "))
		sent <- secrets
		echo(w, strings.Join(secrets, ","))
	})
	return func() []string { return <-sent }
}

func requireHidden(t *testing.T, text string, secrets []string) {
	t.Helper()
	require.Contains(t, text, config.Hidden)
	require.NotEmpty(t, secrets)
	for _, secret := range secrets {
		require.NotContains(t, text, secret[:12], "not even the start of a secret may be left")
	}
}

func TestEchoedSecretsStayOutOfRefreshErrors(t *testing.T) {
	for name, echo := range echoes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, config.OAuth{})
			s := f.signedIn()
			f.expireToken()
			echoed := f.echoSecrets(echo)
			_, err := authorization(t.Context(), s)
			require.Error(t, err)
			secrets, token := echoed(), f.stored()
			requireHidden(t, err.Error(), secrets)
			requireHidden(t, token.Refusal+token.RefreshError, secrets)
			events, err := f.store.Errors(t.Context(), key, state.Range{Limit: 1})
			require.NoError(t, err)
			requireHidden(t, events[0].Message, secrets)
		})
	}
}

func TestEchoedSecretsStayOutOfLoginErrors(t *testing.T) {
	for name, echo := range echoes {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, config.OAuth{})
			s := f.instance()
			echoed := f.echoSecrets(echo)
			err := f.complete(s, f.approve(s))
			require.Error(t, err)
			requireHidden(t, err.Error(), echoed())
		})
	}
}

func TestEchoedCodeStaysOutOfACallbackError(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.instance()
	callback := f.approve(s)
	callback.Set("error", "access_denied")
	callback.Set("error_description", callback.Get("code")+" was withdrawn")
	err := f.complete(s, callback)
	require.ErrorContains(t, err, "access_denied")
	requireHidden(t, err.Error(), f.issuer.Secrets())
}

func TestEchoedSecretIsHiddenWhereGoQuotesIt(t *testing.T) {
	settings := clientCredentials
	settings.ClientSecret = `has-a-quote-"-and-a-backslash-\`
	f := newFixture(t, settings)
	f.issuer.On("/token", func(w http.ResponseWriter, _ *http.Request) { echoes["malformed response"](w, settings.ClientSecret) })
	_, err := authorization(t.Context(), f.instance())
	require.Error(t, err)
	requireHidden(t, err.Error(), []string{settings.ClientSecret})
}
