package oauth_test

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
)

func TestConcurrentRequestsShareOneRefresh(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	instances := []*oauth.SignIn{f.signedIn(), f.instance(), f.instance()}
	f.expireToken()
	var requests atomic.Int64
	headers := testkit.Concurrently(30, func() string {
		header, _ := authorization(t.Context(), instances[requests.Add(1)%3])
		return header
	})
	require.Equal(t, []string{f.requireAccepted(f.instance())}, slices.Compact(headers))
	require.Equal(t, 1, f.issuer.Count("refresh_token"))
}

func TestCancelledRequestsLeaveAndTheRefreshGoesOn(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	refreshing, other := f.signedIn(), f.instance()
	f.expireToken()
	asked, proceed := make(chan struct{}), make(chan struct{})
	f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
		close(asked)
		<-proceed
		f.issuer.Answer(w, r)
	})
	ctx, cancel := context.WithCancel(t.Context())
	authorize := func(s *oauth.SignIn) <-chan error {
		return testkit.Go(func() error {
			_, err := authorization(ctx, s)
			return err
		})
	}
	first := authorize(refreshing)
	testkit.Receive(t, asked)
	sameInstance, otherInstance := authorize(refreshing), authorize(other)
	cancel()
	errs := []error{testkit.Receive(t, sameInstance), testkit.Receive(t, otherInstance)}
	close(proceed)

	for _, err := range errs {
		require.ErrorContains(t, err, "taking too long")
	}
	require.NoError(t, testkit.Receive(t, first))
	f.requireAccepted(other)
	require.Equal(t, 1, f.issuer.Count("refresh_token"))
}

func TestScheduledRefreshWaitsForThreeQuartersOfTheLifetime(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	f.clock.Advance(oauthtest.Lifetime/4*3 - time.Second)
	s.Refresh(t.Context())
	require.Zero(t, f.issuer.Count("refresh_token"))
	f.clock.Advance(time.Second)
	s.Refresh(t.Context())
	require.Equal(t, 1, f.issuer.Count("refresh_token"))
}

func TestRejectedTokenIsRefreshedButNotAgainAndAgain(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	reject := func(earlier int) (again bool) {
		again, err := s.Refused(t.Context(), upstream.TokenRefusal{Sent: f.requireAccepted(s), Earlier: earlier})
		require.NoError(t, err)
		return again
	}
	require.True(t, reject(0))
	require.False(t, reject(1), "the new token was rejected too")
	require.False(t, reject(0), "the next request does not refresh")
	require.Equal(t, 1, f.issuer.Count("refresh_token"))
	f.clock.Advance(time.Minute)
	require.True(t, reject(0))
}

func TestMissingScopeIsRequestedAtTheNextLogin(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	challenge := upstream.Challenge{Bearer: true, InsufficientScope: true, Scope: "admin"}
	again, err := s.Refused(t.Context(), upstream.TokenRefusal{Challenge: challenge, Sent: f.requireAccepted(s)})
	require.NoError(t, err)
	require.False(t, again)
	invitation, err := f.instance().Login(t.Context(), f.store, gateway, false)
	require.NoError(t, err)
	require.Equal(t, "basic admin", f.query(invitation.URL).Get("scope"))
}

func TestRefusedRefreshNeedsANewLogin(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	f.issuer.Revoke("refresh")
	f.expireToken()
	require.ErrorContains(t, f.requireFault(s, upstream.Unauthorized), "invalid_grant")
	require.ErrorContains(t, f.requireFault(f.instance(), upstream.Unauthorized), "invalid_grant")
	require.Equal(t, 1, f.issuer.Count("refresh_token"))
	require.True(t, f.stored().Dead())
	f.requireAccepted(f.signedIn())
}

func TestFailingIssuerIsAskedAgainAfterABackoff(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	f.expireToken()
	f.issuer.On("/token", answer(http.StatusServiceUnavailable, "{}"))
	require.ErrorContains(t, f.requireFault(s, upstream.IssuerUnavailable), "HTTP 503")
	f.issuer.On("/token", nil)
	require.ErrorContains(t, f.requireFault(s, upstream.IssuerUnavailable), "HTTP 503")
	f.clock.Advance(3 * time.Second)
	f.requireAccepted(s)
	require.Empty(t, f.stored().RefreshError)
}

func TestWithoutTheStoreATokenIsUsedButNotRefreshed(t *testing.T) {
	f := newFixture(t, config.OAuth{})
	s := f.signedIn()
	f.store.unavailable.Store(true)
	f.requireAccepted(s)
	f.expireToken()
	require.ErrorContains(t, f.requireFault(s, upstream.IssuerUnavailable), "the gateway's store")
	require.Zero(t, f.issuer.Count("refresh_token"))
}

func TestTokenIssuedDuringAStoreOutageIsSavedLater(t *testing.T) {
	for name, start := range map[string]func(*fixture) *oauth.SignIn{
		"known status": (*fixture).instance, "unknown status": (*fixture).coldInstance,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, clientCredentials)
			s := start(f)
			f.issuer.On("/token", func(w http.ResponseWriter, r *http.Request) {
				f.store.unavailable.Store(true)
				f.issuer.Answer(w, r)
			})
			header := f.requireAccepted(s)
			require.False(t, f.stored().Held)

			f.store.unavailable.Store(false)
			s.Flush(t.Context())
			require.Equal(t, header, f.requireAccepted(f.instance()))
		})
	}
}
