package health

import (
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// Report is the document at /health. It holds times and no countdowns, so it
// stays the same while nothing happens.
type Report struct {
	// Status is healthy if everything is, unhealthy if every enabled upstream is, and otherwise degraded.
	Status    Level  `json:"status"`
	Store     Part   `json:"store"`
	Scheduler Part   `json:"scheduler"`
	Config    Part   `json:"config"`
	Totals    Totals `json:"totals"`
	// Upstreams is nil for a reader who may see only totals.
	Upstreams []Entry `json:"upstreams,omitzero"`
}

// Part is the health of one of the gateway's own components.
type Part struct {
	// Status is "ok" or "unavailable" for the store; "running", "stopped" or
	// "unknown" for the scheduler; and "ok" or "broken" for the config.
	Status string `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// Totals counts the upstreams at each level.
type Totals struct {
	Healthy   int `json:"healthy"`
	Degraded  int `json:"degraded"`
	Unhealthy int `json:"unhealthy"`
}

// Public returns the report without anything that names an upstream or quotes the config.
func (r Report) Public() Report {
	r.Upstreams, r.Store.Detail, r.Scheduler.Detail, r.Config.Detail = nil, "", "", ""
	return r
}

// Entry is the health of one upstream. Zero times are left out of its JSON.
type Entry struct {
	Name       string           `json:"name"`
	State      state.AdminState `json:"state"`
	Connection state.Connection `json:"connection"`
	Circuit    breaker.State    `json:"circuit"`
	Tools      int              `json:"tools"`
	Health     Verdict          `json:"health"`
	// Callable says whether calls are let through now.
	Callable bool `json:"callable"`

	Protocol      string `json:"protocol,omitempty"`
	ServerName    string `json:"server_name,omitempty"`
	ServerVersion string `json:"server_version,omitempty"`
	// LatencyMS is how long the last liveness request or handshake took.
	LatencyMS float64  `json:"latency_ms"`
	Counters  Counters `json:"counters"`

	ConnectionSince time.Time `json:"connection_since,omitzero"`
	// LastSuccess is the time of the latest successful call or check.
	LastSuccess time.Time   `json:"last_success,omitzero"`
	LastError   state.Event `json:"last_error,omitzero"`
	LastCheck   time.Time   `json:"last_check,omitzero"`
	NextCheck   time.Time   `json:"next_check,omitzero"`
	// RetryAt is when an open circuit or a pause lets the next call through.
	RetryAt        time.Time     `json:"retry_at,omitzero"`
	TokenExpiresAt time.Time     `json:"token_expires_at,omitzero"`
	Outage         *state.Outage `json:"outage,omitempty"`
	// HoldUntil is set while the upstream is restarting. Calls wait for it until then.
	HoldUntil time.Time `json:"hold_until,omitzero"`
	// Endpoints is nil unless the upstream has replicas.
	Endpoints []EndpointEntry `json:"endpoints,omitempty"`
	// FailingTools lists the callers whose calls of one tool are being refused, because those keep failing.
	FailingTools []FailingTool `json:"failing_tools,omitempty"`
}

// Counters are cleared by enable and restart.
type Counters struct {
	Calls       int64 `json:"calls"`
	FailedCalls int64 `json:"failed_calls"`
	// The recent counts cover the last five minutes, and start again when an outage ends.
	RecentCalls        int64 `json:"recent_calls"`
	RecentFailedCalls  int64 `json:"recent_failed_calls"`
	FailedCallsInARow  int   `json:"failed_calls_in_a_row"`
	FailedChecksInARow int   `json:"failed_checks_in_a_row"`
	// SessionResets counts the sessions that were replaced, and so lost what the upstream had kept in them.
	SessionResets int64 `json:"session_resets"`
}

func (f facts) entry() Entry {
	r, server := f.Record, f.Catalogue.Server
	e := Entry{
		Name: f.Name, State: f.Admin.State, Connection: r.Connection, Circuit: f.Circuit.State,
		Tools: f.Catalogue.Counts[catalogue.Tools], Health: judge(f),
		Protocol: string(server.Protocol), ServerName: server.Name, ServerVersion: server.Version,
		LatencyMS: milliseconds(r.Latency), Endpoints: f.endpoints(), FailingTools: f.failingTools(),
		Counters: Counters{
			Calls: f.Calls.Calls, FailedCalls: f.Calls.Failed, RecentCalls: f.Recent.Calls, RecentFailedCalls: f.Recent.Failed,
			FailedCallsInARow: f.Circuit.Failures, FailedChecksInARow: r.Failures, SessionResets: f.SessionResets,
		},
		ConnectionSince: forDisplay(r.Since), LastSuccess: forDisplay(latest(f.Circuit.LastSuccess, r.PassedAt)),
		LastError: f.LastError, LastCheck: forDisplay(r.CheckedAt), TokenExpiresAt: forDisplay(f.Token.ExpiresAt), Outage: f.Admin.Outage,
	}
	if f.Phase != "" && f.now.Before(f.LeaseUntil) {
		e.Connection = f.Phase
	}
	if next, planned := f.nextCheck(f.now); planned {
		e.NextCheck = forDisplay(next)
	}
	if f.restarting(f.now) {
		e.HoldUntil = forDisplay(f.Circuit.HoldUntil)
	}
	if f.Circuit.State == breaker.Open {
		e.RetryAt = forDisplay(f.Circuit.RetryAt)
	}
	paused := f.now.Before(f.Circuit.PausedUntil)
	if paused {
		e.RetryAt = forDisplay(latest(e.RetryAt, f.Circuit.PausedUntil))
	}
	hasCredentials := f.Token.Unreadable == "" || f.PerCaller()
	circuitAdmits := f.Circuit.State == breaker.Closed && !paused
	e.Callable = f.BlocksCalls(&f.Upstream) == "" && hasCredentials && circuitAdmits
	return e
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func forDisplay(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
