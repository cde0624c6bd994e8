package traffic

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/request/call"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestCallsAreCountedByMinuteResultAndLatency(t *testing.T) {
	var meter Meter
	meter.Count(noon, &call.Report{Outcome: call.OutcomeOK, Took: -time.Second})
	meter.Count(noon, &call.Report{Outcome: call.OutcomeAbandoned, Healed: true})
	meter.Count(noon, &call.Report{Outcome: call.OutcomeThrottled, Took: time.Millisecond, Waited: 1})
	meter.Count(noon.Add(59*time.Second), &call.Report{Outcome: call.OutcomeRPCError, Took: 3 * time.Millisecond, Upstream: "docs", Tool: "read", FailedOver: true})
	meter.Count(noon.Add(time.Minute), &call.Report{Outcome: call.OutcomeOK, Took: time.Hour, Waited: 1, Healed: true})
	minute := noon.Unix() / 60
	require.Equal(t, Tally{
		{Minute: minute, Result: Fine}:              2,
		{Minute: minute, Result: Failed, Bucket: 1}: 1,
		{Minute: minute, Result: ToolError, Bucket: 2, Upstream: "docs", Tool: "read", Rescue: call.FailingOver}: 1,
		{Minute: minute + 1, Result: Fine, Bucket: Buckets - 1, Rescue: call.Waiting}:                            1,
	}, meter.Take(noon))
}

func TestMadeUpToolsAreCountedTogether(t *testing.T) {
	var meter Meter
	for i := range maxCells + 50 {
		meter.Count(noon, &call.Report{Outcome: call.OutcomeOK, Tool: fmt.Sprint(i)})
	}
	require.Equal(t, int64(50), meter.Take(noon)[Cell{Minute: noon.Unix() / 60, Tool: OtherTools, Result: Fine}])
}

func TestWriteWaitsForTheOldestCallAndIsMadeOnce(t *testing.T) {
	var meter Meter
	meter.Count(noon, new(call.Report))
	meter.Count(noon.Add(3*time.Second), new(call.Report))
	require.False(t, meter.Due(noon.Add(3*time.Second), 4*time.Second))
	require.True(t, meter.Due(noon.Add(4*time.Second), 4*time.Second))
	require.Len(t, meter.Take(noon.Add(4*time.Second)), 1)
	require.False(t, meter.Due(noon.Add(time.Hour), 0))
	require.Empty(t, meter.Take(noon))
}

func TestSummaryEstimatesPercentiles(t *testing.T) {
	for name, c := range map[string]struct {
		calls [Buckets]int64
		want  Summary
	}{
		"no calls":        {want: Summary{}},
		"all below 1 ms":  {[Buckets]int64{0: 10}, Summary{Calls: 10, P50: 0.5, P95: 0.9}},
		"a tenth is slow": {[Buckets]int64{4: 90, 11: 10}, Summary{Calls: 100, P50: 12.4, P95: 1536}},
	} {
		c.want.Errors = 2
		require.Equal(t, c.want, Counts{Problems{Errors: 2}, c.calls}.Summary(), name)
	}
}

func TestReportAddsUpTheMinutes(t *testing.T) {
	few, many := Counts{Problems{ToolErrors: 1}, [Buckets]int64{1}}, Counts{Calls: [Buckets]int64{5}}
	minute := Minute{
		Start: noon.In(time.FixedZone("", 3600)), Counts: few, Saved: map[call.Rescue]int64{call.Healing: 1},
		Upstreams: map[string]Problems{"docs": few.Problems}, Tools: map[string]Counts{"a": few, "b": many},
	}
	r := ReportOf([]Minute{minute, minute})
	require.Equal(t, noon, r.Minutes[0].Time)
	require.Equal(t, []int64{2, 2, 2}, []int64{r.Total.ToolErrors, r.Saved[call.Healing], r.Upstreams["docs"].ToolErrors})
	require.Equal(t, "b 10 a 2", fmt.Sprint(r.Tools[0].Name, " ", r.Tools[0].Calls, " ", r.Tools[1].Name, " ", r.Tools[1].Calls))
}
