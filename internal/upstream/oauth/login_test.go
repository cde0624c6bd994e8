package oauth_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/upstream/oauth"
)

func TestLoginDiscoversTheIssuerAndRegistersOnce(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	login := func(reregister bool) (clientID string) {
		invitation, err := f.instance().Login(t.Context(), f.store, gateway, reregister)
		require.NoError(t, err)
		query := f.query(invitation.URL)
		require.Equal(t, f.upstream.URL, query.Get("resource"))
		require.Equal(t, "basic", query.Get("scope"))
		require.Equal(t, gateway+oauth.CallbackPath, query.Get("redirect_uri"))
		return query.Get("client_id")
	}
	first := login(false)
	require.Equal(t, first, login(false))
	require.Equal(t, 1, f.issuer.Count("/register"))
	require.NotEqual(t, first, login(true))
}

func TestConfiguredClientIsNotRegistered(t *testing.T) {
	f := newFixture(t, config.OAuth{ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret})
	f.requireAccepted(f.signedIn())
	require.Zero(t, f.issuer.Count("/register"))
}

func TestLoginRefusesUnusableMetadata(t *testing.T) {
	const endpoints = `"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token"`
	for want, metadata := range map[string]string{
		"is that of":                `{"issuer":"%s/other"}`,
		"names no token endpoint":   `{"issuer":"%s"}`,
		"in place of a web address": `{"issuer":"%s","token_endpoint":"token"}`,
		"supports PKCE":             `{` + endpoints + `}`,
		"does not register clients": `{` + endpoints + `,"code_challenge_methods_supported":["S256"]}`,
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, config.OAuth{})
			f.issuer.On(metadataPath, answer(http.StatusOK, fmt.Sprintf(metadata, f.issuer.URL)))
			_, err := f.instance().Login(t.Context(), f.store, gateway, false)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestLoginCompletesOnceOnAnyInstance(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	callback := f.approve(f.instance())
	require.NoError(t, f.complete(f.instance(), callback))
	require.ErrorIs(t, f.complete(f.instance(), callback), oauth.ErrNoLogin)
	f.requireAccepted(f.instance())

	dump := f.redis.Dump(t)
	require.NotEmpty(t, f.issuer.Secrets())
	for _, secret := range f.issuer.Secrets() {
		require.NotContains(t, dump, secret)
	}
}

func TestCallbackThatIsLateOrFromAnotherIssuerIsRefused(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.instance()
	foreign, late := f.approve(s), f.approve(s)
	foreign.Set("iss", f.issuer.URL+"/other")
	require.ErrorContains(t, f.complete(s, foreign), "does not come from the issuer")
	f.clock.Advance(31 * time.Minute)
	require.ErrorIs(t, f.complete(s, late), oauth.ErrNoLogin)
	require.Zero(t, f.issuer.Count("/token"))
}

func TestClientCredentialsLoginNeedsNoPerson(t *testing.T) {
	f := newFixture(t, clientCredentials)
	invitation, err := f.instance().Login(t.Context(), f.store, "", false)
	require.NoError(t, err)
	require.Zero(t, invitation)
	f.requireAccepted(f.instance())
	require.Equal(t, 1, f.issuer.Count("/token"))
}

func TestLogoutRevokesAndDropsTheTokens(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	require.NoError(t, s.Logout(t.Context()))
	require.Equal(t, 1, f.issuer.Count("revoked"))
	header, err := authorization(t.Context(), s)
	require.NoError(t, err)
	require.Empty(t, header)
}
