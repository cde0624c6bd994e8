package health

import (
	"cmp"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/outage"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// firstRetries is how many times a failed first contact is retried, after 1, 2, 4 … s.
	firstRetries = 5
	// After longOutage failed checks in a row, the next ones are slowInterval apart.
	longOutage   = 50
	slowInterval = time.Minute
	// minCheckGap keeps a busy upstream's failed calls from becoming a flood of checks.
	minCheckGap = time.Second
	// A lazy upstream is checked like any other for this long after a call.
	lazyActiveTime = 10 * time.Minute
	// An upstream that lists no tools is listed again, less and less often, for this long.
	startingTime = 2 * time.Minute
)

// signInRetryWaits are the waits after each rejection of the same credentials. The last wait repeats.
var signInRetryWaits = [...]time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour, 4 * time.Hour, 24 * time.Hour}

// upstreamState is an upstream's config with its effective status.
type upstreamState struct {
	config.Upstream
	state.Status
}

// nextCheck returns when the upstream is to be checked, if at all. The time is
// derived on each call, so a changed config takes effect at once.
func (s upstreamState) nextCheck(now time.Time) (at time.Time, planned bool) {
	wait, planned := s.wait(now)
	at = s.Record.CheckedAt.Add(wait)
	if s.Record.Grant != s.Token.Grant && s.Problem == "" && s.Admin.State.Serves() {
		at, planned = s.Token.ReconnectAt, true
	}
	return latest(at, latest(s.Circuit.PausedUntil, s.Record.PausedUntil)), planned
}

// nextRefresh returns when the upstream's token is to be refreshed, if at all.
func (s upstreamState) nextRefresh() (at time.Time, planned bool) {
	return s.Token.RefreshAt, !s.Token.RefreshAt.IsZero() && s.Blocked(s.Problem) == ""
}

// nextDue returns the earlier of the next check and the next refresh.
func (s upstreamState) nextDue(now time.Time) (at time.Time, planned bool) {
	at, planned = s.nextCheck(now)
	if refresh, refreshes := s.nextRefresh(); refreshes && (!planned || refresh.Before(at)) {
		return refresh, true
	}
	return at, planned
}

// wait returns the time from the last check to the next.
func (s upstreamState) wait(now time.Time) (wait time.Duration, planned bool) {
	r := s.Record
	isOpen := func(r state.Replica) bool { return r.Circuit.State != breaker.Closed }
	watchesOpenCircuit := (s.Circuit.State != breaker.Closed || slices.ContainsFunc(s.Replicas, isOpen)) && s.HealthCheckInterval > 0
	switch {
	case s.Problem != "":
		return 0, false
	case s.Admin.State == state.AutoDisabled:
		return s.MaxBackoff, s.AutoRecover
	case !s.Admin.State.Serves(), s.idle(now):
		return 0, false
	case r.CheckedAt.IsZero():
		return 0, true
	case r.Connection == state.NeedsReauth:
		return signInRetryWaits[min(max(r.Rejections, 1), len(signInRetryWaits))-1], true
	case s.contradictedByCalls(), s.Token.Dead(), s.restarting(now), s.justBack(): // the record is out of date, or soon will be
		return min(minCheckGap, s.unstableInterval()), true
	case !r.Contacted && r.Failures > 0 && r.Failures <= firstRetries:
		return time.Second << (r.Failures - 1), true
	case r.Failures >= longOutage:
		return max(slowInterval, s.unstableInterval()), true
	case r.Failures > 0, r.Throttled, r.IssuerUnavailable, r.ReplicasFailing, watchesOpenCircuit:
		return s.unstableInterval(), true
	}
	return s.waitWhileHealthy()
}

// waitWhileHealthy is wait for an upstream that works. The next check is the next ping or the next listing, whichever is first.
func (s upstreamState) waitWhileHealthy() (wait time.Duration, planned bool) {
	r := s.Record
	sync, syncs := s.nextSync()
	wait = max(sync.Sub(r.CheckedAt), 0)
	interval := s.HealthCheckInterval
	if s.startsProcess(r) {
		interval = 0 // a process is not started, or kept, just to be pinged
	}
	if !syncs || interval > 0 && interval < wait {
		wait = interval
	}
	if r.Borrowed && !s.relistRequested() { // otherwise checks would keep alive a session that its client has abandoned
		wait = max(wait, r.CheckedAt.Sub(latest(s.Circuit.LastSuccess, r.Since)))
	}
	return wait, syncs || interval > 0
}

// restarting reports whether the upstream has gone away, and calls are waiting for it.
func (s upstreamState) restarting(now time.Time) bool {
	return s.HoldTimeout > 0 && s.Circuit.State == breaker.Closed && outage.Of(s.Circuit).Holding(now)
}

// justBack reports whether a probe has found the upstream again, after the last check had failed.
func (s upstreamState) justBack() bool {
	return s.Record.Failures > 0 && s.Circuit.BackAt.After(s.Record.CheckedAt)
}

// startsProcess reports whether each of the upstream's sessions is a process.
func (s upstreamState) startsProcess(r state.Record) bool { return s.RunsProcess() || r.Process }

// stillStarting reports whether the upstream has listed no tools, but only for a short time.
func stillStarting(r state.Record) bool {
	return !r.EmptySince.IsZero() && r.SyncedAt.Sub(r.EmptySince) < startingTime
}

// relistRequested reports whether a new listing has been asked for since the last one, as after a list_changed.
func (s upstreamState) relistRequested() bool {
	return !s.RelistAt.Equal(s.Record.Relisted) && !s.RelistAt.IsZero()
}

// unstableInterval is the time between checks while something is wrong. It defaults to the usual interval.
func (s upstreamState) unstableInterval() time.Duration {
	return cmp.Or(s.UnstableInterval, s.HealthCheckInterval, s.ToolSyncInterval, slowInterval)
}

// nextSync returns when the upstream is to be listed, if at all.
func (s upstreamState) nextSync() (at time.Time, planned bool) {
	if s.Catalogue.Revision == "" { // a full Redis may have evicted the catalogue
		return time.Time{}, true
	}
	if s.relistRequested() {
		return s.Record.SyncedAt.Add(minCheckGap), true
	}
	if r := s.Record; stillStarting(r) {
		return r.SyncedAt.Add(max(minCheckGap, r.SyncedAt.Sub(r.EmptySince)/3)), true
	}
	if s.Record.Partial && s.ToolSyncInterval > slowInterval {
		return s.Record.SyncedAt.Add(slowInterval), true
	}
	return s.Record.SyncedAt.Add(s.ToolSyncInterval), s.ToolSyncInterval > 0
}

func (s upstreamState) syncDue(now time.Time) bool {
	at, planned := s.nextSync()
	return planned && !now.Before(at)
}

// contradictedByCalls reports whether a call has failed though the last check
// passed, or has closed the circuit though the last check failed.
func (s upstreamState) contradictedByCalls() bool {
	r := s.Record
	checkRequested := s.HealthCheckInterval > 0 && s.Wakes != r.Wakes && !r.Throttled
	return checkRequested && (r.Failures == 0 || s.Circuit.LastSuccess.After(r.CheckedAt))
}

// callsWork reports whether nothing that calls have shown speaks against the upstream.
func (s upstreamState) callsWork() bool {
	gone := !outage.Of(s.Circuit).Since.IsZero() // the calls that were in flight may still have succeeded
	return s.Circuit.State == breaker.Closed && !gone && !s.Token.Dead() && !s.contradictedByCalls()
}

// idle reports whether the upstream is lazy, listed, healthy and unused.
func (s upstreamState) idle(now time.Time) bool {
	healthy := s.Record.Connection == state.Ready && !s.Record.Throttled && !s.Record.IssuerUnavailable && s.callsWork()
	unused := now.Sub(latest(s.Circuit.LastSuccess, s.Circuit.LastFailure)) > lazyActiveTime
	listed := s.Catalogue.Revision != "" && !stillStarting(s.Record)
	return s.Admin.State == state.LazyLoading && listed && healthy && unused
}

// provenByRecentCall reports whether a recent successful call can replace the check that is due.
func (s upstreamState) provenByRecentCall(now time.Time) bool {
	success := s.Circuit.LastSuccess
	recent := success.After(latest(s.Record.CheckedAt, s.Circuit.LastFailure)) && now.Sub(success) < s.HealthCheckInterval
	needsCheck := s.syncDue(now) || s.Record.Slow || s.Replicated() // a call shows neither that a slow upstream is fast again, nor how the other replicas are
	return recent && s.Record.Connection.Connected() && s.callsWork() && !needsCheck
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
