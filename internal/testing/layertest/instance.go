// Package layertest lets a part of the request path be tested by itself, without Redis or a socket.
//
// Every test runs in a testing/synctest bubble. There time.Sleep returns as soon as all
// goroutines are blocked, so a test can assert exactly how long something has taken.
// The package imports no layer.
package layertest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Run runs a subtest in a bubble of its own.
func Run(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// Advance moves the bubble's clock on, and returns once all that was due by then has happened.
func Advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Instance holds the services of one gateway instance that the layers depend on.
type Instance struct {
	Store     *Store
	Registry  *registry.Registry
	Sessions  *upstreamsession.Manager
	Listeners *upstreamsession.Listeners
	Feed      *changefeed.Feed
	Drain     *platform.Drain
	Detached  *detach.Calls
	Mail      mailbox.Service
	Log       *testkit.Output

	t       *testing.T
	network network
	callers *caller.Directory
}

// New returns an instance that has read its upstreams' statuses. Each upstream is given as
// its name, optionally followed by config keys: "docs", or "docs {pin_tools: true}".
// A name such as "docs*3" gives the upstream that many endpoints, whose servers are called "docs", "docs2" and "docs3".
func New(t *testing.T, upstreams ...string) *Instance {
	t.Helper()
	servers, entries := network{}, make([]string, len(upstreams))
	for i, entry := range upstreams {
		name, keys, _ := strings.Cut(entry, " ")
		name, count, _ := strings.Cut(name, "*")
		// Nothing listens at the address. It is on localhost so that no proxy variable applies, and the fixed header turns OAuth off.
		address := fmt.Sprintf("localhost:%d", 8001+i)
		servers[address] = newServer(t, name)
		entries[i] = fmt.Sprintf("%s: {url: 'http://%s/mcp', replicas: [%s], headers: {Authorization: Bearer %s}, %s}",
			name, address, servers.addReplicas(t, name, count), Token, strings.Trim(keys, "{}"))
	}
	file, err := config.Source("mcpServers: {" + strings.Join(entries, ", ") + "}").Load()
	require.NoError(t, err)
	return newInstance(t, NewStore(), servers, file)
}

// Token is the secret with which the gateway signs in to every upstream.
const Token = "upstream-secret-token"

// Another returns one more instance with the same store and upstreams.
// If the store is unavailable, the new instance does not know the upstreams' statuses.
func (in *Instance) Another() *Instance {
	return newInstance(in.t, in.Store, in.network, in.Registry.File())
}

func newInstance(t *testing.T, store *Store, servers network, file config.Config) *Instance {
	in := &Instance{
		Store: store, Drain: platform.NewDrain(), Mail: mailbox.Service{Store: store}, Log: testkit.NewOutput(t, "log"),
		t: t, network: servers, callers: &caller.Directory{Anonymous: true, Now: time.Now},
	}
	in.Registry = registry.New(registry.Options{Store: store, Outages: outages{store}, Backoffs: backoffs{store}, Reads: store.Reads, Dial: servers.dial, Now: time.Now, Log: in.Log.Logger()})
	in.Feed = &changefeed.Feed{Store: store, Registry: in.Registry}
	in.Sessions = &upstreamsession.Manager{Records: session.NewManager(store, time.Now), Registry: in.Registry, Feed: in.Feed, Mail: in.Mail, Now: time.Now}
	in.Listeners = &upstreamsession.Listeners{Registry: in.Registry, Drain: in.Drain, Answers: upstreamsession.Answers{Mail: in.Mail}}
	in.Detached = &detach.Calls{Mail: in.Mail, Now: time.Now}
	in.callers.Apply(config.Access{})
	in.Registry.Apply(file)
	_ = in.Registry.Warm(t.Context())
	t.Cleanup(func() {
		in.Drain.Begin()
		in.Detached.Wait(t.Context()) // the context has ended, so this ends the calls
		in.Listeners.Wait()
	})
	return in
}

// Upstream returns the named upstream.
func (in *Instance) Upstream(name string) *registry.Upstream {
	in.t.Helper()
	u := in.Registry.Find(name)
	require.NotNil(in.t, u, "no upstream is called %q", name)
	return u
}

// Server returns the scripted server behind the named upstream.
func (in *Instance) Server(name string) *Server { return in.network.find(name) }

// Status returns what the store holds about the named upstream.
func (in *Instance) Status(name string) state.Status {
	in.Store.mu.Lock()
	defer in.Store.mu.Unlock()
	return in.Store.upstream(in.Upstream(name).Key).Status
}

// change edits an upstream's stored state and raises an event. This instance learns of the change at once, and others when they next read.
func (in *Instance) change(name string, edit func(*storedUpstream)) {
	in.t.Helper()
	u := in.Upstream(name)
	require.NoError(in.t, in.Store.roundTrip(func() error {
		edit(in.Store.upstream(u.Key))
		in.Store.events++
		return nil
	}))
	require.NoError(in.t, in.Registry.Warm(in.t.Context()))
}

// SetAdmin stores an upstream's admin state.
func (in *Instance) SetAdmin(name string, to state.AdminState) {
	in.change(name, func(u *storedUpstream) { u.Admin = state.Admin{State: to, Key: in.Upstream(name).Key} })
}

// SetCircuit stores an upstream's circuit.
func (in *Instance) SetCircuit(name string, circuit breaker.Circuit) {
	in.change(name, func(u *storedUpstream) { u.Circuit = circuit })
}

// Approve approves the tools that an upstream's catalogue has now.
func (in *Instance) Approve(name string) {
	in.change(name, func(u *storedUpstream) {
		u.approval = u.listed.Approval()
		u.Approved = u.approval.Digest
	})
}

// Offer is what a check has found at an upstream.
type Offer struct {
	// Modern is set for an upstream of the modern era, and KeepsSessions for a legacy one that hands out session ids.
	Modern, KeepsSessions bool
	// Capabilities is JSON text. The default is tools alone.
	Capabilities string
	// These hold names or URIs. An item that begins with "{" is the JSON text of a whole entry.
	Tools, Prompts, Resources, Templates []string
}

// SetCatalogue stores what a check would after finding the offer.
func (in *Instance) SetCatalogue(name string, o Offer) {
	if o.Capabilities == "" {
		o.Capabilities = `{"tools":{}}`
	}
	version := wire.LatestLegacy
	handshake := fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"serverInfo":{"name":"catalogued","version":"1"}}`, version, o.Capabilities)
	if o.Modern {
		version = wire.LatestModern
		handshake = fmt.Sprintf(`{"supportedVersions":[%q],"capabilities":%s}`, version, o.Capabilities)
	}
	listed := catalogue.New(catalogue.Server{Protocol: version}, handshake, map[catalogue.Kind]string{
		catalogue.Tools: list("name", o.Tools), catalogue.Prompts: list("name", o.Prompts),
		catalogue.Resources: list("uri", o.Resources), catalogue.Templates: list("uriTemplate", o.Templates),
	})
	in.change(name, func(u *storedUpstream) {
		u.listed, u.Catalogue, u.CheckSession.ID = listed, listed.Summary, ""
		if o.KeepsSessions {
			u.CheckSession.ID = "of-the-checks"
		}
	})
}

func list(key string, items []string) string {
	entries := make([]string, len(items))
	for i, item := range items {
		entries[i] = item
		if !strings.HasPrefix(item, "{") {
			entries[i] = wire.Object(key, item)
		}
	}
	return "[" + strings.Join(entries, ",") + "]"
}
