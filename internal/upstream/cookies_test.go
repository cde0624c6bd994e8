package upstream

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
)

func setting(cookie string) http.Header { return http.Header{"Set-Cookie": {cookie}} }

func TestWhatAResponseDoesToTheCookies(t *testing.T) {
	client := newClient(t, config.Connection{URL: "http://docs"})
	for set, want := range map[string]Cookies{
		"c=3; Path=/x; Secure": "a=1; b=2; c=3",
		`a="quoted"`:           `a="quoted"; b=2`,
		"a=; Max-Age=0":        "b=2",
		"a=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT": "b=2",
		"no cookie": "a=1; b=2",
		"c=" + strings.Repeat("x", maxCookieBytes): "a=1; b=2",
	} {
		require.Equal(t, want, client.cookiesAfter("a=1; b=2", setting(set)), "%.50s", set)
	}
}

func TestSealedCookiesGoOnlyToTheHostThatSetThem(t *testing.T) {
	keys, err := secret.Parse(secret.NewKey())
	require.NoError(t, err)
	docs, other := newClient(t, config.Connection{URL: "http://docs"}), newClient(t, config.Connection{URL: "http://other"})
	docs.Keys, other.Keys = keys, keys

	stored := docs.cookiesAfter("", setting("route=replica-2"))
	require.NotContains(t, stored, "replica-2")
	require.Equal(t, stored, docs.cookiesAfter(stored, setting("route=replica-2")), "nothing has to be stored again")
	require.Equal(t, "route=replica-2", docs.headerFor(Session{Cookies: stored}, nil).Get("Cookie"))
	require.Empty(t, other.headerFor(Session{Cookies: stored}, nil).Get("Cookie"))
}
