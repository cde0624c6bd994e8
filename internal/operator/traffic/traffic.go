// Package traffic counts the whole fleet's calls by the minute, for the dashboard.
package traffic

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/breakwater/internal/request/call"
)

// Window is how many minutes are kept.
const Window = 60

// Buckets is how many ranges of latency are counted, so that instances' counts can be added. The first ends at 1 ms, and the limits then double.
const Buckets = 20

// Result is how a call has ended, as far as the counts tell calls apart. Its values are stored.
type Result string

// The results.
const (
	Fine Result = "fine"
	// Failed calls got no answer from their upstream, and those with a ToolError got an error for an answer.
	Failed    Result = "errors"
	ToolError Result = "tool_errors"
)

// Counts counts the calls of one period.
type Counts struct {
	Problems
	// Calls has a count for each bucket of latency.
	Calls [Buckets]int64
}

// Problems counts the calls with the results Failed and ToolError.
type Problems struct {
	Errors     int64 `json:"errors"`
	ToolErrors int64 `json:"tool_errors"`
}

// Add counts n calls.
func (p *Problems) Add(result Result, n int64) {
	if result == Failed {
		p.Errors += n
	}
	if result == ToolError {
		p.ToolErrors += n
	}
}

// Summary is Counts as they are shown.
type Summary struct {
	Calls int64 `json:"calls"`
	Problems
	// The percentiles are estimates, within a factor of two.
	P50 float64 `json:"p50_ms"`
	P95 float64 `json:"p95_ms"`
}

// Summary returns the totals and the latency percentiles.
func (c Counts) Summary() Summary {
	s := Summary{Problems: c.Problems}
	for _, n := range c.Calls {
		s.Calls += n
	}
	s.P50, s.P95 = c.latencyOf(0.5*float64(s.Calls)), c.latencyOf(0.95*float64(s.Calls))
	return s
}

// latencyOf estimates the latency of the call at a rank, assuming an even spread within each bucket.
func (c Counts) latencyOf(rank float64) (ms float64) {
	for i, n := range c.Calls {
		from, to := float64(int(1)<<i/2), float64(int(1)<<i)
		if n > 0 && rank <= float64(n) {
			return float64(int((from+(to-from)*rank/float64(n))*10)) / 10
		}
		rank -= float64(n)
	}
	return 0
}

func (c *Counts) add(other Counts) {
	c.Errors, c.ToolErrors = c.Errors+other.Errors, c.ToolErrors+other.ToolErrors
	for i, n := range other.Calls {
		c.Calls[i] += n
	}
}

// Minute is what the store has about one minute, of the whole gateway or of one upstream.
type Minute struct {
	Start time.Time
	Counts
	// Saved and Upstreams are only for the whole gateway, and Tools only for an upstream.
	Saved     map[call.Rescue]int64
	Upstreams map[string]Problems
	Tools     map[string]Counts
}

// Report is the last hour, as it is shown.
type Report struct {
	Minutes []Point `json:"minutes"`
	Total   Summary `json:"total"`
	// Saved counts the calls that got their answer only because of the gateway.
	Saved map[call.Rescue]int64 `json:"saved,omitempty"`
	// Upstreams has only the upstreams that had a problem.
	Upstreams map[string]Problems `json:"upstreams,omitempty"`
	// Tools has the tools that were called, the busiest first.
	Tools []Tool `json:"tools,omitempty"`
}

// Point is one minute of a Report.
type Point struct {
	Time time.Time `json:"time"`
	Summary
}

// Tool is the calls of one tool.
type Tool struct {
	Name string `json:"name"`
	Summary
}

// ReportOf adds up the minutes.
func ReportOf(minutes []Minute) Report {
	r := Report{Saved: map[call.Rescue]int64{}, Upstreams: map[string]Problems{}}
	total, tools := Counts{}, map[string]Counts{}
	for _, m := range minutes {
		r.Minutes = append(r.Minutes, Point{m.Start.UTC(), m.Summary()})
		total.add(m.Counts)
		for rescue, n := range m.Saved {
			r.Saved[rescue] += n
		}
		for name, p := range m.Upstreams {
			r.Upstreams[name] = Problems{r.Upstreams[name].Errors + p.Errors, r.Upstreams[name].ToolErrors + p.ToolErrors}
		}
		for name, counts := range m.Tools {
			counts.add(tools[name])
			tools[name] = counts
		}
	}
	r.Total = total.Summary()
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		r.Tools = append(r.Tools, Tool{name, tools[name].Summary()})
	}
	slices.SortStableFunc(r.Tools, func(a, b Tool) int { return cmp.Compare(b.Calls, a.Calls) })
	return r
}
