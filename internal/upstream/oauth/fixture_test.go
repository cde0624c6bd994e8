package oauth_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/egress"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/statestore"
)

const (
	key breaker.Key = "docs:1"
	// gateway is the public URL in redirect URIs. No request is sent to it.
	gateway      = "http://127.0.0.1"
	metadataPath = "/.well-known/openid-configuration"
)

var clientCredentials = config.OAuth{Grant: config.ClientCredentials, ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret}

// fixture is a protected upstream, its issuer, and the store that all instances share.
type fixture struct {
	t          *testing.T
	clock      *testkit.Clock
	issuer     *oauthtest.Issuer
	upstream   *mcptest.Server
	redis      *redistest.Server
	store      *flakyStore
	keys       secret.Keyring
	connection config.Connection
}

// flakyStore is a real store whose tokens a test can make unavailable.
type flakyStore struct {
	*statestore.Store
	unavailable atomic.Bool
}

func (s *flakyStore) ClaimToken(ctx context.Context, key breaker.Key, holder string, now, until time.Time) (state.Token, bool, error) {
	if s.unavailable.Load() {
		return state.Token{}, false, fleet.ErrStoreUnavailable
	}
	return s.Store.ClaimToken(ctx, key, holder, now, until)
}

func (s *flakyStore) SaveToken(ctx context.Context, key breaker.Key, change state.TokenChange) (state.Token, error) {
	if s.unavailable.Load() {
		return state.Token{}, fleet.ErrStoreUnavailable
	}
	return s.Store.SaveToken(ctx, key, change)
}

func newFixture(t *testing.T, settings config.OAuth) *fixture {
	t.Helper()
	f := &fixture{t: t, clock: testkit.NewClock(), upstream: mcptest.NewServer(t), redis: redistest.Start(t)}
	f.issuer = oauthtest.Start(t, f.clock.Now)
	f.issuer.Protect(f.upstream)
	f.connection = config.Connection{URL: f.upstream.URL, OAuth: settings}

	store, err := statestore.Open(t.Context(), statestore.Options{URL: f.redis.URL, Prefix: "bw", Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	f.store = &flakyStore{Store: store}
	f.keys, err = secret.Parse(secret.NewKey())
	require.NoError(t, err)
	return f
}

// coldInstance returns the sign-in of an instance that has never read the upstream's status.
func (f *fixture) coldInstance() *oauth.SignIn {
	f.t.Helper()
	transport, err := upstream.NewTransport(f.connection, egress.System().Dial)
	require.NoError(f.t, err)
	f.t.Cleanup(transport.Close)
	return oauth.New(oauth.Options{
		Key: key, Connection: f.connection, Tracker: state.NewTracker(key, f.store, f.clock.Now), Challenge: transport.Challenge,
		Store: f.store, Keys: f.keys, Network: egress.System(), Now: f.clock.Now, Log: slog.New(slog.DiscardHandler),
	})
}

// instance returns the sign-in of an instance that has just read the upstream's status.
func (f *fixture) instance() *oauth.SignIn {
	f.t.Helper()
	s := f.coldInstance()
	s.Tracker.(*state.Tracker).Learn(state.Status{Token: f.stored()}, f.clock.Now())
	return s
}

// signedIn returns an instance on which a person has completed a login.
func (f *fixture) signedIn() *oauth.SignIn {
	f.t.Helper()
	s := f.instance()
	require.NoError(f.t, f.complete(s, f.approve(s)))
	return s
}

// approve starts a login, has a person approve it, and returns the query of the callback.
func (f *fixture) approve(s *oauth.SignIn) url.Values {
	f.t.Helper()
	invitation, err := s.Login(f.t.Context(), f.store, gateway, false)
	require.NoError(f.t, err)
	return f.query(f.issuer.Approve(invitation.URL))
}

func (f *fixture) complete(s *oauth.SignIn, query url.Values) error {
	callback, err := oauth.ClaimCallback(f.t.Context(), f.store, f.keys, query, f.clock.Now())
	if err != nil {
		return err
	}
	return s.Complete(f.t.Context(), callback)
}

func (f *fixture) query(address string) url.Values {
	f.t.Helper()
	u, err := url.Parse(address)
	require.NoError(f.t, err)
	return u.Query()
}

func (f *fixture) stored() state.Token {
	f.t.Helper()
	token, _, err := f.store.Store.ClaimToken(f.t.Context(), key, "", f.clock.Now(), time.Time{})
	require.NoError(f.t, err)
	return token
}

// authorization returns the Authorization header that s adds to a request.
func authorization(ctx context.Context, s *oauth.SignIn) (string, error) {
	req := &http.Request{Header: http.Header{}}
	err := s.Authorize(ctx, req, nil)
	return req.Header.Get("Authorization"), err
}

// requireAccepted returns the Authorization header that s adds, after checking that the upstream accepts it.
func (f *fixture) requireAccepted(s *oauth.SignIn) string {
	f.t.Helper()
	header, err := authorization(f.t.Context(), s)
	require.NoError(f.t, err)
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.upstream.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	require.NoError(f.t, err)
	req.Header.Set("Authorization", header)
	res, err := http.DefaultClient.Do(req)
	require.NoError(f.t, err)
	require.NoError(f.t, res.Body.Close())
	require.NotEqual(f.t, http.StatusUnauthorized, res.StatusCode)
	return header
}

// requireFault returns the error with which s fails to authorize a request, after checking its fault.
func (f *fixture) requireFault(s *oauth.SignIn, fault upstream.Fault) error {
	f.t.Helper()
	_, err := authorization(f.t.Context(), s)
	require.Error(f.t, err)
	require.Equal(f.t, fault, upstream.AsError(err).Fault)
	return err
}

func (f *fixture) expireToken() { f.clock.Advance(oauthtest.Lifetime + time.Second) }

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
