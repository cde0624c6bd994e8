package signin

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
)

// gatewayThatAnswers returns a gateway with a home directory of its own.
func gatewayThatAnswers(t *testing.T, status int, body string) Gateway {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	u, err := url.Parse(server.URL)
	require.NoError(t, err)
	return Gateway{u}
}

func TestExpiredTokenIsRefreshedAndDroppedOnlyIfRefused(t *testing.T) {
	for _, c := range []struct {
		status                int
		body, token, savedNow string
		fails                 bool
	}{
		{200, `{"access_token":"new","refresh_token":"r2"}`, "new", "r2", false},
		{503, `{"error":"temporarily_unavailable"}`, "", "r1", true},
		{400, `{"error":"invalid_grant"}`, "", "", false},
	} {
		g := gatewayThatAnswers(t, c.status, c.body)
		require.NoError(t, g.save(&oauth2.Token{AccessToken: "old", RefreshToken: "r1", Expiry: time.Now()}))
		token, err := g.Token(t.Context())
		require.Equal(t, c.fails, err != nil)
		saved, err := g.load()
		require.NoError(t, err)
		require.Equal(t, []string{c.token, c.savedNow}, []string{token, cmp.Or(saved, &oauth2.Token{}).RefreshToken})
	}
}

func TestTokenGoesOnlyToItsOwnGateway(t *testing.T) {
	g := gatewayThatAnswers(t, 200, `{"issuer":"https://other.example"}`)
	require.ErrorContains(t, g.SignIn(t.Context(), func(string) { t.Error("the person was sent to another gateway") }), "https://other.example")

	require.NoError(t, g.save(&oauth2.Token{AccessToken: "own"}))
	for path, want := range map[string]string{"/": "own", "/other": ""} {
		token, err := Gateway{g.URL.JoinPath(path)}.Token(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, token)
	}
}
