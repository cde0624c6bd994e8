package acceptance

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
)

// webhook collects what it is posted, unless it is told to refuse.
type webhook struct {
	refuse atomic.Bool
	mu     sync.Mutex
	taken  []gjson.Result
}

// notify adds a webhook to the fleet's config.
func (f *fleet) notify() *webhook {
	hook := new(webhook)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook.refuse.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		body, _ := io.ReadAll(r.Body)
		hook.mu.Lock()
		defer hook.mu.Unlock()
		hook.taken = append(hook.taken, gjson.ParseBytes(body))
	}))
	f.t.Cleanup(server.Close)
	f.writeDocument("notify_url: " + server.URL + "/hunter2\n" + *f.document.Load())
	f.reload()
	return hook
}

func (w *webhook) field(path string) (values []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range w.taken {
		values = append(values, event.Get(path).Str)
	}
	return values
}

// endure runs a pass each minute.
func (f *fleet) endure(d time.Duration) {
	for range d / time.Minute {
		f.tick(time.Minute)
	}
}

func TestLastingOutageIsAutoDisabledOnce(t *testing.T) {
	f := newFleet(t)
	hook := f.notify()
	f.tick(0)
	client := f.session()
	f.upstream.On(mcptest.Everything, mcptest.Status(http.StatusBadGateway))
	client.Call("write")
	f.endure(15 * time.Minute)
	f.is("active error open: unhealthy restart")
	f.endure(time.Minute)

	e := f.is("auto_disabled error open: unhealthy enable")
	require.Equal(t, "disabled", e.Get("health.admin_state").Str)
	require.Equal(t, "The upstream answered HTTP 502 Bad Gateway.", e.Get("outage.reason").Str)
	require.Equal(t, "upstream_error", e.Get("outage.class").Str)
	require.Equal(t, int64(16), e.Get("outage.failures").Int())
	require.InDelta(t, 15, e.Get("outage.last_failure").Time().Sub(e.Get("outage.first_failure").Time()).Minutes(), 0.01)

	f.up()
	f.a.stop()
	f.b.stop()
	f.start()
	client, before := client.At(f.a.url, f.b.url), len(f.upstream.All())
	f.endure(30 * time.Minute)
	require.Equal(t, "enable", client.Call("write").Failed("auto_disabled", "no").Get("action").Str)
	require.Len(t, f.upstream.All(), before)
	require.JSONEq(t, `["auto_disabled"]`, f.moves("admin_state"))
	require.Equal(t, []string{"ready", "unstable", "error", "open", "auto_disabled"}, hook.field("to"))
	require.Equal(t, "Breakwater: docs: active → auto_disabled. Auto-disabled after 16 failed checks in 15m0s. "+
		"The upstream answered HTTP 502 Bad Gateway. To bring it back: breakwater enable docs", hook.field("text")[4])

	for name, count := range f.act("enable").Get("counters").Map() {
		require.Zero(t, count.Int(), name)
	}
	f.pass(everywhere)
	client.Call("write").Result()
	f.tick(0)
	require.False(t, f.is(well).Get("outage").Exists())
}

func TestWhatDisablesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key  string
		fail func(*mcptest.Exchange)
	}{
		"401":             {"", mcptest.Status(http.StatusUnauthorized)},
		"403":             {"", mcptest.Status(http.StatusForbidden)},
		"429":             {"", mcptest.Status(http.StatusTooManyRequests)},
		"503 with a time": {"", mcptest.Status(http.StatusServiceUnavailable, "Retry-After", "5")},
		"threshold 0":     {"auto_disable_threshold: 0", drop},
		"too few checks":  {"auto_disable_threshold: 50", drop},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, c.key)
			f.tick(0)
			f.upstream.On(mcptest.Everything, c.fail)
			f.endure(30 * time.Minute)
			require.NotEqual(t, "healthy", f.entry("docs").Get("health.level").Str)
			require.Equal(t, "active", f.entry("docs").Get("state").Str)
		})
	}
}

func TestShortOutagesDoNotAddUp(t *testing.T) {
	f := newFleet(t)
	for range 2 {
		f.down()
		f.endure(14 * time.Minute)
		f.up()
		f.endure(2 * time.Minute)
		f.is(well)
	}
}

func TestMostUpstreamsFailingTogetherPointsAtOurNetwork(t *testing.T) {
	f := newFleet(t)
	others, fine := mcptest.NewServer(t), mcptest.NewServer(t)
	f.writeDocument(fmt.Sprintf("mcpServers: {docs: {url: %q}, b: {url: %[2]q}, c: {url: %[2]q}, d: {url: %[3]q}, off: {url: %[3]q, startup_mode: disabled},"+
		" idle: {url: %[3]q, startup_mode: lazy_loading}, e: {url: %[3]q}}", f.upstream.URL, others.URL, fine.URL))
	f.reload()
	f.tick(0)
	f.down()
	others.On(mcptest.Everything, drop)
	f.endure(35 * time.Minute)
	require.JSONEq(t, `[]`, f.moves("admin_state"))

	others.On(mcptest.Everything, nil)
	f.endure(5 * time.Minute)
	require.JSONEq(t, `[]`, f.moves("admin_state"), "its own outage has yet to last")
	f.endure(10 * time.Minute)
	require.JSONEq(t, `["auto_disabled"]`, f.moves("admin_state"))
}

func TestAutoRecover(t *testing.T) {
	f := newFleet(t, "auto_recover: true", "auto_disable_after: 1m")
	f.down()
	f.endure(3 * time.Minute)
	f.is("auto_disabled error open: unhealthy enable")
	f.dueIn(5 * time.Minute)
	f.up()
	f.dueIn(5 * time.Minute)
	f.is(well)
	f.client.At(f.b.url).Call("write").Result()
	require.JSONEq(t, `["auto_disabled","active"]`, f.moves("admin_state"))
}

func TestWebhookGetsEachEventInOrderOnceItIsBack(t *testing.T) {
	f := newFleet(t)
	hook := f.notify()
	hook.refuse.Store(true)
	f.upstream.On("initialize", func(x *mcptest.Exchange) { x.Respond(http.StatusOK, x.ErrorMessage(1, "<!channel>")) })
	f.tick(0)
	f.act("disable")
	f.tick(time.Minute)

	hook.refuse.Store(false)
	f.tick(0)
	require.Empty(t, hook.field("to"), "it backs off")
	f.tick(time.Minute)
	f.tick(time.Minute)
	require.Equal(t, []string{"error", "disabled"}, hook.field("to"))
	require.Contains(t, hook.field("text")[0], "&lt;!channel&gt;")
	require.Contains(t, f.log.String(), "it answered HTTP 500")
	require.NotContains(t, f.log.String(), "hunter2")
}

func TestAutoDisableIsAboutOneURL(t *testing.T) {
	f := newFleet(t, "auto_disable_after: 0", "auto_disable_threshold: 1")
	f.down()
	f.upstream = mcptest.NewServer(t)
	f.write()
	f.b.Reload(t.Context())
	f.tick(0)
	f.pass(everywhere)
	f.client.At(f.a.url).Call("write").Failed("auto_disabled", "no")
	f.client.At(f.b.url).Call("write").Result()
}

func TestLateAutoDisableUnderAnOldURLLiftsNoQuarantine(t *testing.T) {
	f := newFleet(t, "auto_disable_after: 0", "auto_disable_threshold: 1")
	old := f.upstream
	f.upstream = mcptest.NewServer(t)
	f.write()
	f.b.Reload(t.Context())
	old.On(mcptest.Everything, func(x *mcptest.Exchange) {
		f.act("quarantine")
		x.Drop()
	})
	f.tick(0)
	require.JSONEq(t, `["quarantined"]`, f.moves("admin_state"))
	f.act("enable").Refused(http.StatusConflict, "quarantined")
}

func TestUpstreamsThatAreLeftInPeaceSayNothingAboutTheNetwork(t *testing.T) {
	f := newFleet(t)
	locked := mcptest.NewServer(t)
	locked.On(mcptest.Everything, mcptest.Status(http.StatusUnauthorized))
	f.writeDocument(fmt.Sprintf("defaults: {url: %q}\nmcpServers: {a: , b: , c: , x: {url: %[2]q}, y: {url: %[2]q}, z: {url: %[2]q}}", f.upstream.URL, locked.URL))
	f.reload()
	f.tick(0)
	f.down()
	f.endure(20 * time.Minute)
	require.JSONEq(t, `[]`, f.moves("admin_state"))
}

func TestTimeWithoutChecksIsNoOutage(t *testing.T) {
	f := newFleet(t)
	f.down()
	f.endure(3 * time.Minute)
	f.tick(8 * time.Hour)
	f.endure(14 * time.Minute)
	require.JSONEq(t, `[]`, f.moves("admin_state"))
	f.endure(time.Minute)
	require.JSONEq(t, `["auto_disabled"]`, f.moves("admin_state"))
}
