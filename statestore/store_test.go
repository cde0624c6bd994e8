package statestore

import (
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/state"
)

// fixture is a store with a key prefix of its own.
type fixture struct {
	*Store
	t      *testing.T
	server *redistest.Server
	now    time.Time
}

func open(t *testing.T, server *redistest.Server, url string) *fixture {
	t.Helper()
	store, err := Open(t.Context(), Options{URL: url, Mode: server.Mode, Prefix: rand.Text(), Log: testkit.NewOutput(t, "log").Logger()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return &fixture{Store: store, t: t, server: server, now: time.Now().Truncate(time.Microsecond)}
}

func (f *fixture) at(d time.Duration) time.Time { return f.now.Add(d) }

// TestStore runs the same tests on every kind of server.
func TestStore(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(testing.TB) *redistest.Server{
		"standalone": func(tb testing.TB) *redistest.Server { return redistest.Real(tb) },
		"cluster":    redistest.Cluster,
		"sentinel":   redistest.Sentinel,
		"embedded":   redistest.Embedded,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			for _, contract := range []map[string]func(*testing.T, *fixture){circuitContract, sessionContract, checkContract, operatorContract, credentialContract, taskContract, deployContract, isolationContract, peopleContract, toolSetContract, historyContract} {
				for name, test := range contract {
					t.Run(name, func(t *testing.T) {
						f := open(t, server, server.URL)
						test(t, f)
						f.requireBoundedKeys()
					})
				}
			}
		})
	}
}

// requireBoundedKeys checks that only what must never be evicted, or is bounded, lacks a lifetime.
func (f *fixture) requireBoundedKeys() {
	f.t.Helper()
	k := f.keys
	permanent := append([]string{
		k.format(), k.admin(), k.definitions(), k.tokens(), k.events(), k.schedule(), k.revocations(), k.toolSets(), k.audit(), k.calls()[0], k.calls()[1],
	}, k.callerIndex()...)
	for _, key := range f.server.Keys(f.t, k.prefix+":*") {
		lasting := slices.Contains(permanent, key) || strings.HasSuffix(key, "}:credentials")
		require.Equal(f.t, lasting, f.server.Client.TTL(f.t.Context(), key).Val() == -1, key)
	}
}

func TestScriptWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy, url := server.BehindProxy(t)
	f := open(t, server, url)
	f.fail("first", 0, 1)

	proxy.LoseReply()
	require.Equal(t, 2, f.fail("second", 0, 2).Failures)

	traffic := state.Traffic{At: f.now, Tally: state.Tally{Calls: 1}}
	require.NoError(t, f.RecordTraffic(t.Context(), docs, traffic))
	proxy.LoseReply()
	require.NoError(t, f.RecordTraffic(t.Context(), docs, traffic))
	require.Equal(t, int64(2), f.status(f.now).Calls.Calls)

	decision := state.Decision{At: f.now, Admin: state.Admin{State: state.Disabled}}
	require.NoError(t, f.Decide(t.Context(), docs, decision))
	decision.Admin = f.status(f.now).Admin
	proxy.LoseReply()
	require.NoError(t, f.Decide(t.Context(), docs, decision))
	require.Len(t, f.messages(state.Range{Limit: 9}), 2)
}

func TestOutageEndsByItself(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy, url := server.BehindProxy(t)
	f := open(t, server, url)
	use := func() error {
		_, err := f.PauseCalls(t.Context(), docs, f.now)
		return err
	}

	proxy.Silence()
	for _, err := range testkit.Concurrently(silentAfter, use) {
		require.ErrorIs(t, err, fleet.ErrStoreUnavailable)
	}
	// Once the outage is known, a request's own commands never wait on the silent connection.
	testkit.Until(t, "a probe is under way", func() bool {
		require.ErrorContains(t, use(), "Redis is not answering")
		return f.silence.Counts().Requests > 0
	})

	proxy.Restore()
	testkit.Until(t, "the store works again", func() bool { return use() == nil })
}

func TestFormatIsWatchedWhileRunning(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := open(t, server, server.URL)
	key := f.keys.format()

	require.NoError(t, server.Client.Set(t.Context(), key, "2", 0).Err())
	events := func() ([]state.Event, error) {
		f.format.checked = time.Time{} // as after five seconds
		return f.Events(t.Context(), state.Range{Limit: 10})
	}
	_, err := events()
	require.ErrorContains(t, err, `format "2"`)
	_, err = f.RecordFailure(t.Context(), docs, breaker.Failure{At: f.now})
	require.ErrorIs(t, err, fleet.ErrStoreUnavailable)
	require.Equal(t, []string{key}, server.Keys(t, "*"), "nothing is written to a foreign store")

	require.NoError(t, server.Client.Del(t.Context(), key).Err())
	found, err := events()
	require.NoError(t, err)
	require.Len(t, found, 1)
	require.Equal(t, state.StoreEmptied, found[0].Type)
	require.Equal(t, format, server.Client.Get(t.Context(), key).Val())
}

func TestOpenNamesTheCauseAndNoSecret(t *testing.T) {
	t.Parallel()
	closed, guarded := nettest.Reserve(t), redistest.Embedded(t).Addr()
	for _, c := range []struct{ url, mode, want string }{
		{"redis://:hunter2@" + closed, "", "connection refused"},
		{"redis://:hunter2@" + closed, "cluster", "connection refused"},
		{"redis://:hunter2@" + guarded, "", "WRONGPASS"},
		{"redis://:hunter2/x@" + closed, "", "percent-encode"},
		{"redis://:12#hunter2@" + closed, "", "percent-encode"},
		{":hunter2@" + closed, "", "must begin with redis://"},
		{"redis://:hunter2@" + closed, "sentinel", "master_name"},
	} {
		_, err := Open(t.Context(), Options{URL: c.url, Mode: c.mode, Prefix: "bw", Log: slog.New(slog.DiscardHandler)})
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
