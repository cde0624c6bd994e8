package health

import (
	"cmp"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// firstRetries is how often a failed first contact is retried after 1, 2, 4 … s.
	firstRetries = 5
	// After longOutage failed checks in a row, the next ones are slowInterval apart.
	longOutage   = 50
	slowInterval = time.Minute
	// wakeGap keeps a busy upstream's failed calls from becoming a flood of checks.
	wakeGap = time.Second
	// A lazy upstream is checked like any other for this long after a call.
	lazyUse = 10 * time.Minute
)

// ladder is the waits after each rejection of the same credentials. The last repeats.
var ladder = [...]time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour, 4 * time.Hour, 24 * time.Hour}

// subject is an upstream's config, with its status as it is in force.
type subject struct {
	config.Upstream
	state.Status
}

// nextCheck returns when the upstream is to be checked, if at all. It is derived
// each time, so a changed config holds at once.
func (s subject) nextCheck(now time.Time) (at time.Time, planned bool) {
	wait, planned := s.wait(now)
	at = s.Record.CheckedAt.Add(wait)
	if s.Record.Grant != s.Token.Grant && s.Problem == "" && s.Admin.State.Serves() {
		at, planned = s.Token.ReconnectAt, true
	}
	return latest(at, s.Circuit.PausedUntil), planned
}

// nextRefresh returns when the upstream's token is to be refreshed, if at all.
func (s subject) nextRefresh() (at time.Time, planned bool) {
	return s.Token.RefreshAt, !s.Token.RefreshAt.IsZero() && s.Blocked(s.Problem) == ""
}

// nextVisit returns the earlier of the next check and the next refresh.
func (s subject) nextVisit(now time.Time) (at time.Time, planned bool) {
	at, planned = s.nextCheck(now)
	if refresh, refreshes := s.nextRefresh(); refreshes && (!planned || refresh.Before(at)) {
		return refresh, true
	}
	return at, planned
}

// wait returns the time from the last check to the next.
func (s subject) wait(now time.Time) (wait time.Duration, planned bool) {
	r := s.Record
	switch {
	case s.Problem != "":
		return 0, false
	case s.Admin.State == state.AutoDisabled:
		return s.MaxBackoff, s.AutoRecover
	case !s.Admin.State.Serves(), s.resting(now):
		return 0, false
	case r.CheckedAt.IsZero():
		return 0, true
	case r.Connection == state.NeedsReauth:
		return ladder[min(max(r.Rejections, 1), len(ladder))-1], true
	case s.woken(), s.Token.Dead():
		return min(wakeGap, s.unstableInterval()), true
	case !r.Contacted && r.Failures > 0 && r.Failures <= firstRetries:
		return time.Second << (r.Failures - 1), true
	case r.Failures >= longOutage:
		return max(slowInterval, s.unstableInterval()), true
	case r.Failures > 0, r.Throttled, r.Stranded, s.Circuit.State != breaker.Closed && s.HealthCheckInterval > 0:
		return s.unstableInterval(), true
	}
	sync, syncs := s.nextSync()
	if wait = max(sync.Sub(r.CheckedAt), 0); !syncs || s.HealthCheckInterval > 0 && s.HealthCheckInterval < wait {
		return s.HealthCheckInterval, s.HealthCheckInterval > 0
	}
	return wait, true
}

// unstableInterval is the cadence while something is wrong. Without one of its own, it is the usual.
func (s subject) unstableInterval() time.Duration {
	return cmp.Or(s.UnstableInterval, s.HealthCheckInterval, s.ToolSyncInterval, slowInterval)
}

func (s subject) nextSync() (at time.Time, planned bool) {
	if s.Catalogue.Revision == "" { // a full Redis may have evicted it
		return time.Time{}, true
	}
	if !s.RelistAt.Equal(s.Record.Relisted) && !s.RelistAt.IsZero() {
		return latest(s.RelistAt.Add(state.RelistGap), s.Record.SyncedAt.Add(wakeGap)), true
	}
	if s.Record.Partial && s.ToolSyncInterval > slowInterval {
		return s.Record.SyncedAt.Add(slowInterval), true
	}
	return s.Record.SyncedAt.Add(s.ToolSyncInterval), s.ToolSyncInterval > 0
}

func (s subject) syncDue(now time.Time) bool {
	at, planned := s.nextSync()
	return planned && !now.Before(at)
}

// woken reports whether calls contradict the last check: one has failed though
// it passed, or one has closed the circuit though it failed.
func (s subject) woken() bool {
	r := s.Record
	return s.HealthCheckInterval > 0 && s.Wakes != r.Wakes && !r.Throttled && (r.Failures == 0 || s.Circuit.LastSuccess.After(r.CheckedAt))
}

// resting reports whether the upstream is lazy, listed, well and unused.
func (s subject) resting(now time.Time) bool {
	lastCall := latest(s.Circuit.LastSuccess, s.Circuit.LastFailure)
	return s.Admin.State == state.LazyLoading && s.Record.Connection == state.Ready && s.Catalogue.Revision != "" &&
		s.Circuit.State == breaker.Closed && !s.Record.Throttled && !s.Record.Stranded && !s.Token.Dead() && !s.woken() && now.Sub(lastCall) > lazyUse
}

// vouchedFor reports whether a recent call can stand in for the check that is due.
func (s subject) vouchedFor(now time.Time) bool {
	success := s.Circuit.LastSuccess
	return s.Record.Connection.Connected() && s.Circuit.State == breaker.Closed && !s.woken() && !s.Token.Dead() && !s.syncDue(now) &&
		success.After(latest(s.Record.CheckedAt, s.Circuit.LastFailure)) && now.Sub(success) < s.HealthCheckInterval
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
