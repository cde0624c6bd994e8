package acceptance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// newReplicatedFleet returns a fleet whose upstream has three legacy replicas. The first is f.upstream.
func newReplicatedFleet(t *testing.T, keys ...string) (*fleet, []*mcptest.Server) {
	t.Helper()
	f := prepareFleet(t, redistest.Start)
	replicas := []*mcptest.Server{f.upstream, mcptest.NewServer(t), mcptest.NewServer(t)}
	for _, replica := range replicas {
		replica.SpeakOnly(mcptest.Legacy)
	}
	f.writeDocsConfig(append(keys, fmt.Sprintf("replicas: [%s, %s]", replicas[1].URL, replicas[2].URL))...)
	f.start().tick(0)
	f.advance(propagationTime)
	return f, replicas
}

func writesOn(servers ...*mcptest.Server) (counts []int) {
	for _, s := range servers {
		counts = append(counts, s.Count("write"))
	}
	return counts
}

func TestSessionsAreSpreadStayAndMoveWhenTheirReplicaStops(t *testing.T) {
	f, replicas := newReplicatedFleet(t)
	var clients []*mcptest.Client
	for range 3 {
		clients = append(clients, f.client.At(f.a.url).Open(mcptest.Legacy).At(f.a.url, f.b.url))
	}
	writeWithAll := func() {
		for range 2 {
			for _, client := range clients {
				client.At(f.a.url).Call("write").Result()
				client.At(f.b.url).Call("write").Result()
			}
		}
	}
	writeWithAll()
	require.Equal(t, []int{4, 4, 4}, writesOn(replicas...))
	require.Zero(t, f.requireStatus(healthyStatus).Get("counters.session_resets").Int())

	replicas[0].Stop()
	writeWithAll()
	require.ElementsMatch(t, []int{4, 8, 12}, writesOn(replicas...))
	require.Contains(t, f.calls("tool=write", "saved_by"), `["failing_over"]`)
	entry := f.requireStatus("active ready closed: degraded view_logs")
	require.Equal(t, `["1 of 3 replicas down",["restarting","up","up"],1]`, entry.Get("[health.summary,endpoints.#.status,counters.session_resets]").Raw)
	require.Contains(t, entry.Get("health.detail").Str, replicas[0].URL)
	require.Regexp(t, `✗ +`+replicas[0].URL+` +restarting`, f.runCommand(0, "status", "docs"))
	require.Contains(t, f.metricsOf(f.b), fmt.Sprintf(`breakwater_endpoint_up{endpoint=%q,upstream="docs"} 0`, replicas[0].URL))
	require.NotContains(t, f.clientAt("/mcp").Call("upstream_servers").Body, "127.0.0.1")

	replicas[0].Start()
	f.tick(checkInterval)
	f.requireStatus(healthyStatus)
}

func TestReplicaThatFailsItsCallsHasOnlyItsOwnCircuitOpened(t *testing.T) {
	f, replicas := newReplicatedFleet(t, "balance: failover", "failure_threshold: 2")
	client := f.openSession().At(f.a.url)
	replicas[0].On("write", mcptest.Status(http.StatusInternalServerError))
	restoreProbes := failProbes(replicas[0])
	for range 2 {
		client.Call("write").Failed("upstream_error", "unknown")
	}
	restoreProbes()
	client.Call("write").Result()
	require.Equal(t, []int{2, 1, 0}, writesOn(replicas...))
	require.Equal(t, `["open","closed","closed"]`, f.requireStatus("active ready closed: degraded view_logs").Get("endpoints.#.circuit").Raw)
	require.Contains(t, f.operator().OK("GET /admin/events?type=circuit").Body, "of the replica "+replicas[0].URL)

	f.adminAction("restart")
	f.requireStatus(healthyStatus)
}

func TestUpstreamIsListedAndStaysEnabledWhileAnyReplicaWorks(t *testing.T) {
	f, replicas := newReplicatedFleet(t, "auto_disable_after: 1m", "tool_sync_interval: 30s")
	replicas[0].Stop()
	replicas[1].Stop()
	replicas[2].On("tools/list", mcptest.Result(`{"tools":[{"name":"new","inputSchema":{"type":"object"}}]}`))
	for range 6 {
		f.tick(checkInterval)
	}
	entry := f.requireStatus("active ready closed: degraded view_logs")
	require.Equal(t, `[1,["down","down","up"]]`, entry.Get("[tools,endpoints.#.status]").Raw)
	require.Contains(t, entry.Get("endpoints.0.detail").Str, "refused the connection")
	require.Equal(t, 1, replicas[2].Sessions(), "the checks keep one session on each")

	replicas[2].Stop()
	for range 6 {
		f.tick(checkInterval)
	}
	require.Equal(t, "auto_disabled", f.healthEntry("docs").Get("state").Str)
}

func TestCallWaitsOnlyWhenNoReplicaWorks(t *testing.T) {
	f, replicas := newReplicatedFleet(t)
	client := f.openSession()
	for _, replica := range replicas {
		replica.Stop()
		replica.ForgetSessions(http.StatusNotFound)
	}
	reply := f.startWaitingCall(client, "write")
	require.Equal(t, "Restarting", f.healthEntry("docs").Get("health.summary").Str)
	replicas[1].Start()
	testkit.Receive(t, reply).Result()
	require.Equal(t, []int{0, 1, 0}, writesOn(replicas...))
}

// serveAt serves a scripted upstream at another loopback address, on the same port as the fleet's own.
func (f *fleet) serveAt(ip, port string) *mcptest.Server {
	listener, err := new(net.ListenConfig).Listen(f.t.Context(), "tcp", net.JoinHostPort(ip, port))
	if err != nil {
		testkit.Skip(f.t, "this machine has only one loopback address")
	}
	scripted := mcptest.NewHandler()
	server := &http.Server{Handler: scripted}
	go func() { _ = server.Serve(listener) }()
	f.t.Cleanup(func() { _ = server.Close() })
	return scripted
}

func TestEveryAddressOfTheHostIsAReplica(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	address, err := url.Parse(f.upstream.URL)
	require.NoError(t, err)
	first, second := f.upstream, f.serveAt("127.0.0.2", address.Port())
	for _, server := range []*mcptest.Server{first, second} {
		server.On("server/discover", mcptest.Result(mcptest.Discovery))
	}
	var records atomic.Pointer[[]netip.Addr]
	resolveTo := func(ips ...string) {
		var addresses []netip.Addr
		for _, ip := range ips {
			addresses = append(addresses, netip.MustParseAddr(ip))
		}
		records.Store(&addresses)
	}
	f.resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
		if addresses := *records.Load(); host == "localhost" && addresses != nil {
			return append([]netip.Addr(nil), addresses...), nil
		}
		return nil, errors.New("no such host")
	}
	awaitEndpoints := func(want string) {
		f.advance(5 * time.Second)
		for _, at := range []*instance{f.a, f.b} {
			testkit.Until(t, "the endpoints are "+want, func() bool {
				return mcptest.NewClient(t, at.base+"/health/docs").Do(http.MethodGet, "").Get("endpoints.#.address").Raw == want
			})
		}
	}
	resolveTo("127.0.0.1")
	first.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Host != "localhost:"+address.Port() {
			t.Errorf("Host is %q", r.Host)
		}
		return false
	})
	f.writeConfig(fmt.Sprintf("mcpServers: {docs: {url: 'http://localhost:%s/mcp', resolve_replicas: true}}", address.Port()))
	f.start().tick(0)
	session := f.openSession()

	resolveTo("127.0.0.2", "127.0.0.1")
	awaitEndpoints(fmt.Sprintf(`["127.0.0.1:%s","127.0.0.2:%[1]s"]`, address.Port()))
	for range 4 {
		f.client.At(f.a.url).Call("write").Result()
	}
	require.Equal(t, []int{2, 2}, writesOn(first, second))

	resolveTo("127.0.0.2")
	onlySecond := fmt.Sprintf(`["127.0.0.2:%s"]`, address.Port())
	awaitEndpoints(onlySecond)
	f.client.Call("write").Result()
	session.Call("write").Result()
	require.Equal(t, []int{3, 3}, writesOn(first, second), "an address that has left keeps its sessions for a while")

	resolveTo()
	f.advance(time.Minute)
	awaitEndpoints(onlySecond)
	session.Call("write").Result()
	require.Equal(t, []int{3, 4}, writesOn(first, second))
}

func TestReplicaAddedThroughTheAPIGetsNoStoredSecret(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.useKeys(secret.NewKey())
	operator, other := f.start().operator(), mcptest.NewServer(t)
	operator.OK("POST /admin/upstreams", fmt.Sprintf(`{"name":"wiki","url":%q,"headers":{"X-Key":"stored-secret"},"startup_mode":"active"}`, f.upstream.URL))

	operator.Do("PUT /admin/upstreams/wiki", fmt.Sprintf(`{"replicas":[%q]}`, other.URL)).Refused(http.StatusBadRequest, "give headers again")
	operator.Do("PUT /admin/upstreams/wiki", fmt.Sprintf(`{"replicas":[%q]}`, f.upstream.URL+"/")).Refused(http.StatusBadRequest, "repeats url")
	changed := operator.OK("PUT /admin/upstreams/wiki", fmt.Sprintf(`{"replicas":[%q],"headers":{"X-Key":"given-again"}}`, other.URL+"?token=in-the-url"))
	require.NotContains(t, changed.Body, "in-the-url")
	operator.OK("PUT /admin/upstreams/wiki", `{"replicas":`+changed.Get("config.replicas").Raw+`}`)
	operator.OK("POST /admin/upstreams/wiki/restart")
	require.Equal(t, "given-again", other.All()[0].Header.Get("X-Key"))
}

func TestVerdictSuggestsAffinityWhenSessionsKeepGettingLost(t *testing.T) {
	f := newCheckedFleet(t)
	client := f.openSession()
	for range 5 {
		f.requireStatus(healthyStatus)
		f.upstream.ForgetSessions(http.StatusNotFound)
		client.Call("write").Result()
		f.advance(time.Second)
	}
	entry := f.requireStatus("active ready closed: degraded configure")
	require.Regexp(t, "affinity.*replicas.*resolve_replicas", entry.Get("health.detail").Str)
	require.EqualValues(t, 5, entry.Get("counters.session_resets").Int())
}

func TestMetricsTellReplicasApartThatDifferOnlyInTheirQuery(t *testing.T) {
	f := prepareFleet(t, redistest.Start)
	f.writeDocsConfig(fmt.Sprintf("replicas: ['%s?shard=2']", f.upstream.URL))
	f.start().tick(0)
	metrics := f.metricsOf(f.b)
	for _, address := range []string{f.upstream.URL, f.upstream.URL + "#2"} {
		require.Contains(t, metrics, fmt.Sprintf(`breakwater_endpoint_up{endpoint=%q,upstream="docs"} 1`, address))
	}
}
