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
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// everywhere is how long any change may take to hold on all instances.
const everywhere = 500 * time.Millisecond

// unavoidableTimeout is the call_timeout of a test in which one call has to outlast that limit and
// also get an answer within it. It runs in real time, and is twice what a round trip to Redis may take.
const unavoidableTimeout = 2 * time.Second

// fleet is two instances in front of the upstream "docs".
type fleet struct {
	t        *testing.T
	upstream *mcptest.Server
	redis    *redistest.Server
	// network lies between the instances and Redis.
	network  *nettest.Link
	clock    *testkit.Clock
	log      *testkit.Output
	settings config.Settings
	document atomic.Pointer[string]
	slept    atomic.Int64
	// replies holds all that the operator has been told.
	replies testkit.Output

	a, b *instance
	// client is a modern client of both instances.
	client *mcptest.Client
}

type instance struct {
	*app.App
	base string
	// url is that of the upstream "docs".
	url  string
	stop func()
}

// newFleet starts a fleet. keys are lines of YAML for the upstream.
func newFleet(t *testing.T, keys ...string) *fleet {
	t.Helper()
	f := plan(t, redistest.Start)
	f.write(keys...)
	return f.start()
}

// plan returns a fleet whose settings and config can still be changed.
func plan(t *testing.T, store func(testing.TB) *redistest.Server) *fleet {
	t.Helper()
	t.Parallel()
	return planAlone(t, store)
}

// newFleetAlone is newFleet for a test that would starve the others of CPU.
func newFleetAlone(t *testing.T, keys ...string) *fleet {
	t.Helper()
	f := planAlone(t, redistest.Start)
	f.write(keys...)
	return f.start()
}

func planAlone(t *testing.T, store func(testing.TB) *redistest.Server) *fleet {
	t.Helper()
	f := &fleet{
		t: t, upstream: mcptest.NewServer(t), redis: store(t), clock: testkit.NewClock(),
		log: testkit.NewOutput(t, "the gateway's log"), settings: config.DefaultSettings(),
	}
	f.settings.DrainTimeout = 5 * time.Second
	f.settings.Scheduler = false // tests run each pass themselves
	f.network, f.settings.RedisURL = f.redis.Behind(t)
	f.write()
	return f
}

func realRedis(tb testing.TB) *redistest.Server {
	tb.Helper()
	return redistest.Real(tb)
}

func (f *fleet) start() *fleet {
	f.a, f.b = f.newInstance(), f.newInstance()
	f.client = mcptest.NewClient(f.t, f.a.url, f.b.url)
	return f
}

func (f *fleet) options() app.Options {
	load := func(context.Context) (config.Config, error) { return config.Source(*f.document.Load()).Load() }
	return app.Options{Settings: f.settings, Log: f.log.Logger(), Load: load, Now: f.clock.Now, Sleep: f.sleep}
}

func (f *fleet) newInstance() *instance {
	a, err := app.New(f.t.Context(), f.options())
	require.NoError(f.t, err)
	listener := nettest.Listen(f.t, "127.0.0.1:0")
	ctx, cancel := context.WithCancel(context.Background())
	served := testkit.Go(func() error { return a.Serve(ctx, listener) })
	i := &instance{App: a, base: "http://" + listener.Addr().String(), stop: sync.OnceFunc(func() {
		cancel()
		assert.NoError(f.t, <-served)
		assert.NoError(f.t, a.Close())
	})}
	i.url = i.base + "/mcp/docs"
	f.t.Cleanup(i.stop)
	return i
}

// write sets the config that instances read from now on.
func (f *fleet) write(keys ...string) {
	f.writeDocument(fmt.Sprintf("mcpServers:\n  docs:\n    url: %s\n    %s\n", f.upstream.URL, strings.Join(keys, "\n    ")))
}

func (f *fleet) writeDocument(document string) { f.document.Store(&document) }

func (f *fleet) reload() {
	f.a.Reload(f.t.Context())
	f.b.Reload(f.t.Context())
}

// reconfigure gives the upstream "docs" these keys, on both instances. A test that needs
// a short timeout sets it this way only while the upstream hangs.
func (f *fleet) reconfigure(keys ...string) {
	f.write(keys...)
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

// session opens a legacy session that both instances have seen.
func (f *fleet) session() *mcptest.Client { return f.client.Open(mcptest.Legacy) }

// pass lets time go by.
func (f *fleet) pass(d time.Duration) { f.clock.Advance(d) }

// sleep notes a wait between the tries of a check, and does not make it.
func (f *fleet) sleep(_ context.Context, d time.Duration) error {
	f.slept.Add(int64(d))
	return nil
}

// await waits until the upstream has got n requests of that name.
func (f *fleet) await(name string, n int) {
	f.t.Helper()
	testkit.Until(f.t, fmt.Sprintf("the upstream has got %d of %s", n, name), func() bool { return f.upstream.Count(name) >= n })
}

// inBothEras runs a test with a legacy client and with a modern one.
func inBothEras(t *testing.T, test func(t *testing.T, f *fleet, client *mcptest.Client), keys ...string) {
	t.Helper()
	t.Parallel()
	t.Run("legacy", func(t *testing.T) {
		f := newFleet(t, keys...)
		test(t, f, f.session())
	})
	t.Run("modern", func(t *testing.T) {
		f := newFleet(t, keys...)
		test(t, f, f.client)
	})
}

// failOnce returns a script that fails once and then succeeds.
func failOnce(fail func(*mcptest.Exchange)) func(*mcptest.Exchange) {
	var calls atomic.Int64
	return func(x *mcptest.Exchange) {
		if calls.Add(1) == 1 {
			fail(x)
		} else {
			x.Succeed()
		}
	}
}

var (
	drop = (*mcptest.Exchange).Drop
	hang = (*mcptest.Exchange).Hang
)
