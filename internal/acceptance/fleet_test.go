package acceptance

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/registry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// propagationTime is the longest that a change may take to reach all instances.
const propagationTime = 500 * time.Millisecond

// callTimeoutToOutlast is the call_timeout of a test in which one call has to outlast that limit, and
// another has to be answered within it. It passes in real time, and is twice what a round trip to Redis may take.
const callTimeoutToOutlast = 2 * time.Second

// failFast is the key for a test in which calls are not to wait for an upstream that has gone away.
const failFast = "hold_timeout: 0"

// fleet is two instances in front of the upstream "docs".
type fleet struct {
	t        *testing.T
	upstream *mcptest.Server
	redis    *redistest.Server
	// redisProxy is between the instances and Redis, and injects faults.
	redisProxy *nettest.FaultProxy
	clock      *testkit.Clock
	log        *testkit.Output
	settings   config.Settings
	// resolve stands in for DNS, if it is not nil.
	resolve    registry.Resolver
	configText atomic.Pointer[string]
	slept      atomic.Int64
	// operatorOutput collects everything that the admin API and the commands have shown the operator.
	operatorOutput testkit.Output
	// operatorToken is what the operator sends to the admin API, or "".
	operatorToken string

	a, b *instance
	// client is a modern client of both instances.
	client *mcptest.Client
}

type instance struct {
	*app.App
	base string
	// url is where this instance serves the upstream "docs".
	url  string
	stop func()
}

// newFleet starts a fleet. keys are lines of YAML for the upstream.
func newFleet(t *testing.T, keys ...string) *fleet {
	t.Helper()
	f := prepareFleet(t, redistest.Start)
	f.writeDocsConfig(keys...)
	return f.start()
}

// prepareFleet returns a fleet that has not been started, so its settings and config can still be changed.
// It marks the test as parallel.
func prepareFleet(t *testing.T, store func(testing.TB) *redistest.Server) *fleet {
	t.Helper()
	t.Parallel()
	return prepareSerialFleet(t, store)
}

// newSerialFleet is like newFleet, but does not mark the test as parallel. It is for a test that would starve the others of CPU.
func newSerialFleet(t *testing.T, keys ...string) *fleet {
	t.Helper()
	f := prepareSerialFleet(t, redistest.Start)
	f.writeDocsConfig(keys...)
	return f.start()
}

func prepareSerialFleet(t *testing.T, store func(testing.TB) *redistest.Server) *fleet {
	t.Helper()
	f := &fleet{
		t: t, upstream: mcptest.NewServer(t), redis: store(t), clock: testkit.NewClock(),
		log: testkit.NewOutput(t, "the gateway's log"), settings: config.DefaultSettings(),
	}
	f.settings.DrainTimeout = 5 * time.Second
	f.settings.Scheduler = false // tests run the scheduler themselves, with tick
	f.redisProxy, f.settings.RedisURL = f.redis.BehindProxy(t)
	f.writeDocsConfig()
	return f
}

func realRedis(tb testing.TB) *redistest.Server {
	tb.Helper()
	return redistest.Real(tb)
}

// useKeys sets the secret keys of the instances that start from now on. The first key seals new secrets.
func (f *fleet) useKeys(keys ...string) *fleet {
	var err error
	f.settings.SecretKey, err = secret.Parse(strings.Join(keys, ","))
	require.NoError(f.t, err)
	return f
}

func (f *fleet) start() *fleet {
	f.a, f.b = f.newInstance(), f.newInstance()
	f.client = mcptest.NewClient(f.t, f.a.url, f.b.url)
	return f
}

func (f *fleet) options() app.Options {
	load := func(context.Context) (config.Config, error) { return config.Source(*f.configText.Load()).Load() }
	return app.Options{Settings: f.settings, Log: f.log.Logger(), Load: load, Now: f.clock.Now, Sleep: f.sleep, Resolve: f.resolve}
}

func (f *fleet) newInstance() *instance {
	a, err := app.New(f.t.Context(), f.options())
	require.NoError(f.t, err)
	listener := nettest.Listen(f.t, "127.0.0.1:0")
	ctx, cancel := context.WithCancel(context.Background())
	served := testkit.Go(func() error { return a.Serve(ctx, app.Listeners{Main: listener}) })
	i := &instance{App: a, base: "http://" + listener.Addr().String(), stop: sync.OnceFunc(func() {
		cancel()
		assert.NoError(f.t, <-served)
		assert.NoError(f.t, a.Close())
	})}
	i.url = i.base + "/mcp/docs"
	f.t.Cleanup(i.stop)
	return i
}

// writeDocsConfig writes a config with the one upstream "docs". keys are lines of YAML for that upstream.
func (f *fleet) writeDocsConfig(keys ...string) {
	f.writeConfig(fmt.Sprintf("mcpServers:\n  docs:\n    url: %s\n    %s\n", f.upstream.URL, strings.Join(keys, "\n    ")))
}

// writeConfig sets the config that an instance reads when it next starts or reloads.
func (f *fleet) writeConfig(document string) { f.configText.Store(&document) }

func (f *fleet) reload() {
	f.a.Reload(f.t.Context())
	f.b.Reload(f.t.Context())
}

// reconfigure gives the upstream "docs" exactly these keys, and reloads both instances.
// Use it to set a short timeout only while the upstream hangs, so that no healthy answer has to meet it.
func (f *fleet) reconfigure(keys ...string) {
	f.writeDocsConfig(keys...)
	f.reload()
}

// observedURL returns another URL for the upstream "docs" at an instance.
// observe sees each request to that URL just before the instance does.
func (f *fleet) observedURL(at *instance, observe func(*http.Request)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		observe(r)
		at.ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	return server.URL + "/mcp/docs"
}

// flush makes both instances write their buffered counts and call records to Redis.
func (f *fleet) flush() {
	f.a.Flush(f.t.Context())
	f.b.Flush(f.t.Context())
}

// advance moves the fleet's clock.
func (f *fleet) advance(d time.Duration) { f.clock.Advance(d) }

// sleep records a wait between the tries of a check in f.slept, and returns at once.
func (f *fleet) sleep(_ context.Context, d time.Duration) error {
	f.slept.Add(int64(d))
	return nil
}

// awaitRequests waits until the upstream has received n requests with the given name.
func (f *fleet) awaitRequests(name string, n int) {
	f.t.Helper()
	testkit.Until(f.t, fmt.Sprintf("the upstream has got %d of %s", n, name), func() bool { return f.upstream.Count(name) >= n })
}

// inBothEras runs a test with a legacy client and with a modern one.
func inBothEras(t *testing.T, test func(t *testing.T, f *fleet, client *mcptest.Client), keys ...string) {
	t.Helper()
	t.Parallel()
	t.Run("legacy", func(t *testing.T) {
		f := newFleet(t, keys...)
		test(t, f, f.openSession())
	})
	t.Run("modern", func(t *testing.T) {
		f := newFleet(t, keys...)
		test(t, f, f.client)
	})
}

// newListedFleet starts a fleet whose upstream "docs" has been listed.
// more is YAML for the top level of the config, and keys are lines of YAML for the upstream.
func newListedFleet(t *testing.T, more string, keys ...string) *fleet {
	t.Helper()
	f := prepareFleet(t, redistest.Start)
	f.writeDocsConfig(keys...)
	f.writeConfig(*f.configText.Load() + more)
	f.start().tick(0)
	return f
}

// newCheckedFleet returns a fleet whose upstream has passed its first check.
func newCheckedFleet(t *testing.T, keys ...string) *fleet {
	t.Helper()
	f := newFleet(t, keys...)
	f.tick(0)
	f.advance(propagationTime)
	return f
}
