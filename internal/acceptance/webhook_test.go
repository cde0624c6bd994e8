package acceptance

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// webhook collects the events that are posted to it, and answers 500 while refuse is set.
type webhook struct {
	refuse   atomic.Bool
	mu       sync.Mutex
	received []gjson.Result
}

// addWebhook adds a webhook to the fleet's config.
func (f *fleet) addWebhook() *webhook {
	hook := new(webhook)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook.refuse.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		body, _ := io.ReadAll(r.Body)
		hook.mu.Lock()
		defer hook.mu.Unlock()
		hook.received = append(hook.received, gjson.ParseBytes(body))
	}))
	f.t.Cleanup(server.Close)
	f.writeConfig("notify_url: " + server.URL + "/hunter2\n" + *f.configText.Load())
	f.reload()
	return hook
}

// field returns the value at path of each event, in order of arrival.
func (w *webhook) field(path string) (values []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range w.received {
		values = append(values, event.Get(path).Str)
	}
	return values
}

func TestWebhookGetsEachEventInOrderOnceItIsBack(t *testing.T) {
	f := newFleet(t)
	hook := f.addWebhook()
	hook.refuse.Store(true)
	f.upstream.On("initialize", rpcError(http.StatusOK, 1, "<!channel>"))
	f.tick(0)
	f.adminAction("disable")
	f.tick(time.Minute)

	hook.refuse.Store(false)
	f.tick(0)
	require.Empty(t, hook.field("to"), "delivery backs off")
	f.tick(time.Minute)
	f.tick(time.Minute)
	require.Equal(t, []string{"error", "disabled"}, hook.field("to"))
	require.Contains(t, hook.field("text")[0], "&lt;!channel&gt;")
	require.Contains(t, f.log.String(), "it answered HTTP 500")
	require.NotContains(t, f.log.String(), "hunter2")
}
