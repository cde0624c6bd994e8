package acceptance

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
)

// operator talks to the second instance, while passes run on the first.
func (f *fleet) operator() apitest.Operator {
	o := apitest.NewOperator(f.t, f.b.base)
	o.Transcript = &f.replies
	return o
}

// tick lets time go by and runs a pass. It returns how many checks that made.
func (f *fleet) tick(after time.Duration) int {
	f.t.Helper()
	f.a.Flush(f.t.Context())
	f.b.Flush(f.t.Context())
	f.pass(after)
	work, err := f.a.RunScheduler(f.t.Context(), health.Once())
	require.NoError(f.t, err)
	return work.Checked
}

// dueIn holds that the next check comes after exactly that long, and makes it.
func (f *fleet) dueIn(wait time.Duration) {
	f.t.Helper()
	const margin = 50 * time.Millisecond
	require.Zero(f.t, f.tick(wait-margin), "a check came before %v", wait)
	require.Equal(f.t, 1, f.tick(margin), "no check came after %v", wait)
}

// entry returns what /health says of an upstream.
func (f *fleet) entry(name string) gjson.Result {
	f.t.Helper()
	return f.operator().OK("GET /health").Get(fmt.Sprintf("upstreams.#(name==%q)", name))
}

// is holds the states and the verdict of "docs", given as "state connection circuit: level action".
func (f *fleet) is(want string) gjson.Result {
	f.t.Helper()
	e := f.entry("docs")
	got := fmt.Sprintf("%s %s %s: %s %s", e.Get("state"), e.Get("connection"), e.Get("circuit"), e.Get("health.level"), e.Get("health.action"))
	require.Equal(f.t, want, strings.TrimSpace(got), e.Raw)
	return e
}

const well = "active ready closed: healthy"

func (f *fleet) act(action string) *mcptest.Reply {
	f.t.Helper()
	return f.operator().Do("POST /admin/upstreams/docs/" + action)
}

// moves returns where each event of a type led, the oldest first.
func (f *fleet) moves(eventType string) string {
	f.t.Helper()
	return f.operator().OK("GET /admin/events?order=oldest&type=" + eventType).Get("events.#.to").Raw
}

// down has the upstream fail every request, and up ends that.
func (f *fleet) down() { f.upstream.On(mcptest.Everything, drop) }
func (f *fleet) up()   { f.upstream.On(mcptest.Everything, nil) }
