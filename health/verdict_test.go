package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

func TestMain(m *testing.M) { testkit.SeededMain(m) }

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// healthy returns the facts of an upstream that has just passed a check.
func healthy() facts {
	return facts{now: noon, heartbeat: state.Heartbeat{Seen: noon, BackBy: noon.Add(time.Second)}, upstreamState: upstreamState{
		Upstream: config.NewUpstream("docs", "http://docs"),
		Status: state.Status{
			Admin:     state.Admin{State: state.Active},
			Record:    state.Record{Connection: state.Ready, Contacted: true, CheckedAt: noon, SyncedAt: noon},
			Circuit:   breaker.Circuit{State: breaker.Closed},
			Catalogue: catalogue.Summary{Revision: "r", Counts: map[catalogue.Kind]int{catalogue.Tools: 5}},
		},
	}}
}

// rows are the conditions in the order of their precedence.
var rows = []struct {
	holds   func(*facts)
	level   Level
	action  Action
	summary string
}{
	{func(f *facts) { f.Admin.State = state.Disabled }, Healthy, ActionEnable, "Disabled"},
	{func(f *facts) { f.Admin.State = state.Quarantined }, Healthy, ActionApprove, "Quarantined"},
	{func(f *facts) { f.Admin.State = state.AutoDisabled }, Unhealthy, ActionEnable, "Auto-disabled after a lasting outage"},
	{func(f *facts) { f.Problem = "a variable is not set" }, Unhealthy, ActionConfigure, "Not set up correctly"},
	{func(f *facts) { f.Record.Connection = state.NeedsReauth }, Unhealthy, ActionLogin, "Needs sign-in"},
	{func(f *facts) { f.Record.Connection, f.Record.LacksScope = state.Failed, true }, Unhealthy, ActionLogin, "Needs sign-in"},
	{func(f *facts) { f.Record.Connection, f.Record.Setting = state.Failed, "url" }, Unhealthy, ActionConfigure, "Not set up correctly"},
	{func(f *facts) { f.Record.Connection, f.Record.Setting = state.Failed, "" }, Unhealthy, ActionRestart, "Checks are failing"},
	{func(f *facts) { f.Circuit.State = breaker.Open }, Unhealthy, ActionRestart, "Calls are failing (circuit open)"},
	{func(f *facts) { f.Circuit.State = breaker.HalfOpen }, Unhealthy, ActionRestart, "Calls are failing (circuit open)"},
	{func(f *facts) { f.storeUnavailable = true }, Degraded, ActionViewLogs, "Unknown while Redis is away"},
	{func(f *facts) { f.Token.RefreshError = "it is down" }, Degraded, ActionViewLogs, "Token refresh is failing"},
	{func(f *facts) { f.Circuit.PausedUntil = noon.Add(time.Second) }, Degraded, ActionViewLogs, "Rate-limited"},
	{func(f *facts) { f.Record.Throttled = true }, Degraded, ActionViewLogs, "Rate-limited"},
	{func(f *facts) { f.Record.Connection, f.Record.Failures = state.Unstable, 1 }, Degraded, ActionViewLogs, "Unstable (1 failed check)"},
	{func(f *facts) { f.LastError = state.Event{Type: state.CallFailed, Class: "needs_reauth", Time: noon} }, Degraded, ActionLogin, "Some calls need a sign-in"},
	{func(f *facts) { f.Recent = state.Tally{Calls: 20, Failed: 3} }, Degraded, ActionViewLogs, "3 of 20 recent calls failed"},
	{func(f *facts) { f.Token.ExpiresAt = noon.Add(45 * time.Minute) }, Degraded, ActionLogin, "Token expiring in 45m"},
	{func(f *facts) { f.PendingTools = 2 }, Degraded, ActionApprove, "2 changed tools awaiting approval"},
	{func(f *facts) { f.CrowdedAt = noon }, Degraded, ActionConfigure, "A second client was refused"},
	{func(f *facts) { f.Record.Slow = true }, Degraded, ActionConfigure, "Slow to answer"},
	{func(f *facts) { f.Record.Connection = state.Disconnected }, Degraded, ActionRestart, "Not checked yet"},
	{func(f *facts) {
		f.Admin.State, f.Record.CheckedAt, f.heartbeat = state.Active, noon.Add(-31*time.Second), state.Heartbeat{}
	}, Degraded, ActionRestart, "Check overdue"},
	{func(f *facts) { f.Admin.State = state.LazyLoading }, Healthy, "", "Idle until called (5 tools)"},
	{func(*facts) {}, Healthy, "", "Connected (5 tools)"},
}

func TestEveryRowIsReachedAndBeatsTheLaterOnes(t *testing.T) {
	for i, row := range rows {
		for _, later := range rows[i:] {
			f := healthy()
			later.holds(&f)
			row.holds(&f)
			v := judge(f)
			require.Equal(t, row.summary, v.Summary, "beside %s", later.summary)
			require.Equal(t, row.level, v.Level, row.summary)
			require.Equal(t, row.action, v.Action, row.summary)
		}
	}
}

func TestWhatIsStillHealthy(t *testing.T) {
	for name, change := range map[string]func(*facts){
		"a tenth failed":          func(f *facts) { f.Recent = state.Tally{Calls: 20, Failed: 2} },
		"too few calls to tell":   func(f *facts) { f.Recent = state.Tally{Calls: 19, Failed: 10} },
		"a token that renews":     func(f *facts) { f.Token = state.Token{ExpiresAt: noon.Add(time.Minute), Refreshable: true} },
		"a token that lasts":      func(f *facts) { f.Token.ExpiresAt = noon.Add(61 * time.Minute) },
		"a pause that is over":    func(f *facts) { f.Circuit.PausedUntil = noon },
		"a check that is running": func(f *facts) { f.Record.CheckedAt, f.LeaseUntil = noon.Add(-time.Hour), noon.Add(time.Second) },
		"a refusal long ago":      func(f *facts) { f.CrowdedAt = noon.Add(-crowdedFor) },
		"a check a little late":   func(f *facts) { f.Record.CheckedAt = noon.Add(-time.Minute) },
	} {
		f := healthy()
		change(&f)
		require.Equal(t, Healthy, judge(f).Level, name)
	}
}

func TestUpstreamWhoseCallsSucceedIsNotUnhealthy(t *testing.T) {
	for name, row := range map[string]struct {
		change  func(*facts)
		summary string
	}{
		"a recent success":               {func(*facts) {}, "Calls succeed, but checks fail"},
		"a failed call since":            {func(f *facts) { f.Circuit.LastFailure = noon }, "Checks are failing"},
		"no connection since":            {func(f *facts) { f.Record.Unreachable = true }, "Checks are failing"},
		"a success before the failures":  {func(f *facts) { f.Record.FailingSince = noon }, "Checks are failing"},
		"a success that is too long ago": {func(f *facts) { f.now = noon.Add(state.RecentWindow) }, "Checks are failing"},
	} {
		f := healthy()
		f.Record.Connection, f.Record.FailingSince, f.Circuit.LastSuccess = state.Failed, noon.Add(-time.Hour), noon.Add(-time.Second)
		row.change(&f)
		require.Equal(t, row.summary, judge(f).Summary, name)
	}
}

func TestProcessThatHasNeverStartedPointsAtItsCommand(t *testing.T) {
	f, crash := healthy(), &upstream.Error{Fault: upstream.ServerError, Description: "has stopped with exit status 3"}
	f.Bridged = &config.Bridged{Command: []string{"server"}}
	require.Empty(t, f.failed(noon, noon, crash, false).Record.Setting, "it has worked before")
	f.Record = state.Record{}
	f.Record = *f.failed(noon, noon, crash, false).Record
	require.Equal(t, "The upstream has stopped with exit status 3. Correct its command setting.", judge(f).Detail)
}

func anyFacts(t *rapid.T) facts {
	f := healthy()
	moment := rapid.Map(rapid.IntRange(-7200, 7200), func(s int) time.Time { return noon.Add(time.Duration(s) * time.Second) })
	f.Record.CheckedAt, f.Circuit.LastSuccess, f.heartbeat.BackBy = moment.Draw(t, "checked"), moment.Draw(t, "success"), moment.Draw(t, "back by")
	f.Record.Failures, f.Wakes = rapid.IntRange(0, 60).Draw(t, "failures"), rapid.Int64Range(0, 1).Draw(t, "wakes")
	f.HealthCheckInterval = rapid.SampledFrom([]time.Duration{0, time.Second, time.Hour}).Draw(t, "interval")
	for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(rows)-1), 0, 4).Draw(t, "conditions") {
		rows[i].holds(&f)
	}
	return f
}

func TestAnythingNotHealthyHasAnAction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := anyFacts(t)
		e := f.entry()
		require.NotEmpty(t, e.Health.Summary)
		if e.Health.Level != Healthy || !e.Callable {
			require.NotEmpty(t, e.Health.Action)
			require.Regexp(t, `^breakwater \w+ docs$`, e.Health.Command)
		}
		if move := state.Move(e.Health.Action); move == state.Enable || move == state.Approve {
			_, err := f.Admin.After(move, noon)
			require.NoError(t, err, "the action is one that the state allows")
		}
		require.Equal(t, f.Admin.State.Serves(), e.Health.AdminState == "enabled")
	})
}

func TestUpstreamInTroubleIsAlwaysCheckedAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := anyFacts(t)
		if _, planned := f.nextCheck(noon); !planned && f.Admin.State.Serves() && f.Problem == "" {
			require.Equal(t, state.Ready, f.Record.Connection)
			require.Equal(t, state.LazyLoading, f.Admin.State)
		}
	})
}
