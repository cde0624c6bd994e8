package acceptance

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMetricsHaveNoLabelThatAClientChooses(t *testing.T) {
	f := newFleet(t)
	f.tick(0)
	f.upstream.On("broken", drop)
	client := f.client.At(f.a.url)
	client.Call("write")
	client.Call("broken")
	for i := range 20 {
		client.Call(fmt.Sprint("chosen", i))
		client.Request(fmt.Sprint("chosen/", i), `{}`)
		client.At(fmt.Sprint(f.a.base, "/mcp/chosen", i)).Call("write")
	}
	metrics := client.At(f.a.base+"/metrics").Do(http.MethodGet, "").Body
	require.NotContains(t, metrics, "chosen")
	for _, line := range []string{
		`breakwater_calls_total{method="tools/call",outcome="ok",upstream="docs"} 21`,
		`breakwater_calls_total{method="tools/call",outcome="upstream_error",upstream="docs"} 1`,
		`breakwater_calls_total{method="other",outcome="ok",upstream="docs"} 20`,
		`breakwater_call_duration_seconds_count{upstream="docs"} 42`,
		`breakwater_upstream_health{level="healthy",upstream="docs"} 1`,
	} {
		require.Contains(t, metrics, line+"\n")
	}

	alerts, err := os.ReadFile("../../infra/alerts.yaml")
	require.NoError(t, err)
	used := regexp.MustCompile(`breakwater_\w+`).FindAllString(string(alerts), -1)
	require.NotEmpty(t, used)
	for _, name := range used {
		require.Contains(t, metrics, "# TYPE "+name+" ")
	}
}

func TestMetricsNeedTheViewerToken(t *testing.T) {
	f := prepareOAuthFleet(t)
	f.settings.ViewerToken = secretPrefix + "viewer"
	scraper := f.start().clientAt("/metrics")
	scraper.Do(http.MethodGet, "").Refused(http.StatusUnauthorized, "token")
	scraper.With("Authorization", "Bearer "+secretPrefix+"viewer").Do(http.MethodGet, "").Refused(http.StatusOK, "breakwater_store_up 1")
}

func TestTrafficCoversAllInstancesForAnHour(t *testing.T) {
	f := newFleet(t)
	f.advance(f.clock.Now().Truncate(time.Minute).Add(time.Minute + time.Second).Sub(f.clock.Now()))
	f.upstream.On("broken", drop)
	for _, tool := range []string{"write", "write", "write", "broken"} {
		f.client.Call(tool)
	}
	minute := func(i int) string {
		return f.operator().OK("GET /admin/traffic").Get(fmt.Sprintf("minutes.%d.[calls,errors]", i)).Raw
	}
	f.tick(0)
	require.Equal(t, "[4,1]", minute(59))
	f.tick(59 * time.Minute)
	require.Equal(t, []string{"[4,1]", "[0,0]"}, []string{minute(0), minute(59)})
}
