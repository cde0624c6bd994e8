package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
)

// operator talks to the second instance, while the scheduler runs on the first.
func (f *fleet) operator() apitest.Operator {
	o := apitest.NewOperator(f.t, f.b.base)
	o.Transcript = &f.operatorOutput
	if f.operatorToken != "" {
		return o.With("Authorization", "Bearer "+f.operatorToken)
	}
	return o
}

// tick advances the clock, runs the scheduler once, and returns the number of checks that it made.
func (f *fleet) tick(after time.Duration) int {
	f.t.Helper()
	f.flush()
	f.advance(after)
	work, err := f.a.RunScheduler(f.t.Context(), health.Once())
	require.NoError(f.t, err)
	return work.Checked
}

// requireCheckDueIn checks that the next check is due after exactly that wait, and runs it.
func (f *fleet) requireCheckDueIn(wait time.Duration) {
	f.t.Helper()
	const margin = 50 * time.Millisecond
	require.Zero(f.t, f.tick(wait-margin), "a check came before %v", wait)
	require.Equal(f.t, 1, f.tick(margin), "no check came after %v", wait)
}

// healthEntry returns an upstream's entry in /health.
func (f *fleet) healthEntry(name string) gjson.Result {
	f.t.Helper()
	return f.operator().OK("GET /health").Get(fmt.Sprintf("upstreams.#(name==%q)", name))
}

// requireStatus checks the states and the verdict of "docs", given as "state connection circuit: level action".
// It returns the entry in /health.
func (f *fleet) requireStatus(want string) gjson.Result {
	f.t.Helper()
	e := f.healthEntry("docs")
	got := fmt.Sprintf("%s %s %s: %s %s", e.Get("state"), e.Get("connection"), e.Get("circuit"), e.Get("health.level"), e.Get("health.action"))
	require.Equal(f.t, want, strings.TrimSpace(got), e.Raw)
	return e
}

const healthyStatus = "active ready closed: healthy"

// adminAction posts an action, such as "disable", for the upstream "docs".
func (f *fleet) adminAction(action string) *mcptest.Reply {
	f.t.Helper()
	return f.operator().Do("POST /admin/upstreams/docs/" + action)
}

// transitions returns the new state of each event of a type, the oldest first, as a JSON array.
func (f *fleet) transitions(eventType string) string {
	f.t.Helper()
	return f.operator().OK("GET /admin/events?order=oldest&type=" + eventType).Get("events.#.to").Raw
}

// breakUpstream makes the upstream drop every request, until repairUpstream is called.
func (f *fleet) breakUpstream()  { f.upstream.On(mcptest.Everything, drop) }
func (f *fleet) repairUpstream() { f.upstream.On(mcptest.Everything, nil) }

// allPages follows a listing to its end, and returns one field of each entry.
func (f *fleet) allPages(request, path string) (values []string) {
	for cursor := ""; ; {
		page := f.operator().OK(request + "&cursor=" + cursor)
		for _, value := range page.Get(path).Array() {
			values = append(values, value.Str)
		}
		if page.Get("next").Str == "" || page.Get("next").Str == cursor {
			return values
		}
		cursor = page.Get("next").Str
	}
}

func (f *fleet) metricsOf(at *instance) string {
	return mcptest.NewClient(f.t, at.base+"/metrics").Do(http.MethodGet, "").Body
}
