// Package peopletest sets up what tests of the packages under internal/people need: a store, a key, a clock and a config with sso.
package peopletest

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/statestore"
)

// The gateway's address, its provider, and the key of the caller "bot".
const (
	PublicURL = "https://gateway.example"
	Issuer    = "https://login.example"
	BotKey    = "key-of-the-bot"
)

// Instance is the parts of one gateway instance.
type Instance struct {
	Store   *statestore.Store
	Clock   *testkit.Clock
	Keys    secret.Keyring
	Log     *slog.Logger
	Callers *caller.Directory
	Audit   *audit.Trail
}

// New returns an instance with a store of its own. The group "staff" may use everything.
func New(tb testing.TB) Instance {
	tb.Helper()
	in := Instance{Clock: testkit.NewClock(), Log: testkit.NewOutput(tb, "log").Logger()}
	var err error
	in.Keys, err = secret.Parse(secret.NewKey())
	require.NoError(tb, err)
	in.Store, err = statestore.Open(tb.Context(), statestore.Options{URL: redistest.Start(tb).URL, Prefix: "bw", Log: in.Log})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, in.Store.Close()) })
	return in.Another(tb)
}

// Another returns one more instance with the same store.
func (in Instance) Another(tb testing.TB) Instance {
	tb.Helper()
	cfg, err := config.Source("mcpServers: {}\ncallers: {bot: {key: " + BotKey + "}}\nsso: {issuer: " + Issuer + ", client_id: c, groups: {staff: {role: admin}}}").Load()
	require.NoError(tb, err)
	revocations := &revocation.List{Store: in.Store.Revocations(), Reads: func() revocation.Batch { return in.Store.Batch() }, Now: in.Clock.Now}
	in.Callers = &caller.Directory{Keys: in.Keys, PublicURL: PublicURL, Revocations: revocations, Now: in.Clock.Now, Log: in.Log}
	in.Callers.Apply(cfg.Access)
	in.Audit = &audit.Trail{Store: in.Store, Log: in.Log, Now: in.Clock.Now}
	return in
}

// Browsers returns the instance's browser sessions.
func (in Instance) Browsers() *browser.Sessions {
	site := browser.Site{Base: func(*http.Request) string { return PublicURL }, Keys: in.Keys, Now: in.Clock.Now}
	return &browser.Sessions{Site: site, Callers: in.Callers, Audit: in.Audit}
}

// Staff returns a member of the group "staff".
func Staff(subject string) caller.Person {
	return caller.Person{Name: session.Caller(Issuer + "#" + subject), Email: subject + "@example.com", Groups: []string{"staff"}}
}

// Accounts returns callers' accounts at an upstream that takes a secret in the header X-Key.
func (in Instance) Accounts(key breaker.Key) (*percaller.Service, *percaller.Accounts) {
	service := &percaller.Service{Store: in.Store.CallerData(), Revocations: in.Callers.Revocations, Keys: in.Keys}
	operator := oauth.New(oauth.Options{Key: key, Store: in.Store, Tracker: state.NewTracker(key, in.Store, in.Clock.Now), Keys: in.Keys, Now: in.Clock.Now, Log: in.Log})
	return service, service.At(percaller.Upstream{Operator: operator, Headers: map[string]string{"X-Key": "{secret}"}, Trusted: true})
}
