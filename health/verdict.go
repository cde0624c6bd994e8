// Package health finds out how each upstream is, and says what to do about it.
//
// A Scheduler runs the checks and stores their results. A Monitor reads the results,
// and one pure function turns them into the verdict that every interface shows.
package health

import (
	"cmp"
	"fmt"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// Level says how much attention something needs.
type Level string

// The levels.
const (
	Healthy   Level = "healthy"
	Degraded  Level = "degraded"
	Unhealthy Level = "unhealthy"
)

// Action is the next thing for an operator to do.
type Action string

// The actions.
const (
	ActionEnable    Action = "enable"
	ActionApprove   Action = "approve"
	ActionConfigure Action = "configure"
	ActionLogin     Action = "login"
	ActionRestart   Action = "restart"
	ActionViewLogs  Action = "view_logs"
)

// Command returns the command that carries out the action, or that shows what to correct.
func (a Action) Command(upstream string) string {
	switch a {
	case "":
		return ""
	case ActionViewLogs:
		return "breakwater logs " + upstream
	case ActionConfigure:
		return "breakwater status " + upstream
	default:
		return "breakwater " + string(a) + " " + upstream
	}
}

// Verdict is how an upstream is, and what to do next.
type Verdict struct {
	Level Level `json:"level"`
	// AdminState is enabled, disabled or quarantined.
	AdminState string `json:"admin_state"`
	Summary    string `json:"summary"`
	Detail     string `json:"detail"`
	Action     Action `json:"action"`
	Command    string `json:"command"`
}

const (
	// An upstream is degraded if it has had at least this many recent calls, and over a tenth of them failed.
	minRecentCalls = 20
	// A running scheduler may be this late, as when it is started each minute.
	maxLateness = 2 * time.Minute
	// crowdedFor is how long the verdict tells of a client that was refused a session.
	crowdedFor = 15 * time.Minute
)

// facts are all that a verdict depends on.
type facts struct {
	upstreamState
	now       time.Time
	heartbeat state.Heartbeat
	// storeUnavailable says that the status is only what this instance last knew.
	storeUnavailable bool
	// pendingInstructions says that the upstream's instructions await approval.
	pendingInstructions bool
	mismatches          mismatches
}

// judge returns the first verdict that applies. Each group of conditions returns the zero Verdict if none of them holds.
func judge(f facts) Verdict {
	v := cmp.Or(f.disabledByOperator(), f.unhealthy(), f.degraded(), f.replicasDown(), f.impaired(), f.unchecked(), f.withMismatches(f.withFlaws(f.healthy())))
	v.Command = v.Action.Command(f.Name)
	switch f.Admin.State {
	case state.Disabled, state.AutoDisabled:
		v.AdminState = "disabled"
	case state.Quarantined:
		v.AdminState = "quarantined"
	default:
		v.AdminState = "enabled"
	}
	return v
}

func (f facts) healthy() Verdict {
	tools := count(f.Catalogue.Counts[catalogue.Tools], "tool")
	if f.idle(f.now) {
		return Verdict{Level: Healthy, Summary: "Idle until called (" + tools + ")"}
	}
	return Verdict{Level: Healthy, Summary: "Connected (" + tools + ")"}
}

func verdict(level Level, action Action, summary, detail string) Verdict {
	return Verdict{Level: level, Action: action, Summary: summary, Detail: detail}
}

// disabledByOperator covers the states that an operator intended, which are not faults.
func (f facts) disabledByOperator() Verdict {
	switch {
	case f.Admin.ByFile:
		return verdict(Healthy, ActionEnable, "Disabled", "The config file disables it. Change its startup_mode there to enable it.")
	case f.Admin.State == state.Disabled:
		return verdict(Healthy, ActionEnable, "Disabled", "")
	case f.Admin.State == state.Quarantined:
		return verdict(Healthy, ActionApprove, "Quarantined", "Calls are refused until it is approved. refresh-tools lists what it offers.")
	}
	return Verdict{}
}

// unhealthy covers an upstream that cannot be used now. One that is restarting is only degraded.
func (f facts) unhealthy() Verdict {
	down := f.Record.Connection == state.Failed && !f.callsSucceed()
	switch {
	case f.Admin.State == state.AutoDisabled:
		return verdict(Unhealthy, ActionEnable, "Auto-disabled after a lasting outage", f.outage())
	case f.Problem != "":
		return verdict(Unhealthy, ActionConfigure, "Not set up correctly", "Correct its settings: "+f.Problem+".")
	case f.onlyChecksNeedSignIn():
		return verdict(Degraded, ActionLogin, "Checks need a sign-in", cmp.Or(f.whyUnreadable(), f.whySignIn())+
			" Callers' calls go on with their own credentials. The operator's sign-in serves the checks, and the listing on /mcp.")
	case f.Token.Unreadable != "":
		return verdict(Unhealthy, ActionConfigure, "Not set up correctly", f.whyUnreadable())
	case f.NeedsSignIn() && !f.PerCaller():
		return verdict(Unhealthy, ActionLogin, "Needs sign-in", f.whySignIn())
	case f.restarting(f.now):
		return verdict(Degraded, ActionViewLogs, "Restarting", "It has been gone since "+stamp(f.Circuit.GoneSince)+". Calls wait for it until "+stamp(f.Circuit.HoldUntil)+".")
	case f.justBack() && f.Circuit.State == breaker.Closed && f.now.Sub(f.Circuit.BackAt) < maxLateness:
		return verdict(Degraded, ActionViewLogs, "Restarting", "It is back, and calls go through. A check is about to confirm that.")
	case f.now.Sub(f.LosingSessionsAt) < state.RecentWindow:
		return f.losingSessions()
	case down && f.Record.LacksScope:
		return verdict(Unhealthy, ActionLogin, "Needs sign-in", f.Record.Cause+" If a new sign-in does not get it, add it to oauth.scopes.")
	case down && f.Record.Setting != "":
		return verdict(Unhealthy, ActionConfigure, "Not set up correctly", f.Record.Cause+" Correct its "+f.Record.Setting+" setting.")
	case down:
		return verdict(Unhealthy, ActionRestart, "Checks are failing", f.Record.Cause)
	case f.Circuit.State != breaker.Closed:
		return verdict(Unhealthy, ActionRestart, "Calls are failing (circuit open)", f.LastError.Message)
	}
	return Verdict{}
}

func (f facts) losingSessions() Verdict {
	level := Degraded
	if f.Circuit.State != breaker.Closed {
		level = Unhealthy
	}
	return verdict(level, ActionConfigure, "Sessions keep getting lost", "It forgets a session as soon as the gateway has opened it; "+upstream.NeedsAffinity+".")
}

// callsSucceed reports whether clients can use the upstream although its checks are failing.
func (f facts) callsSucceed() bool {
	success := f.Circuit.LastSuccess
	recent := success.After(latest(f.Record.FailingSince, f.Circuit.LastFailure)) && f.now.Sub(success) < state.RecentWindow
	goneSince := f.Record.Unreachable && f.Record.CheckedAt.After(success)
	return recent && !goneSince && f.Circuit.State == breaker.Closed && !f.Record.FailingSince.IsZero()
}

// impaired covers an upstream that works, but not as well as it should.
func (f facts) impaired() Verdict {
	switch r := f.Record; {
	case r.Connection == state.Failed:
		return verdict(Degraded, ActionViewLogs, "Calls succeed, but checks fail", r.Cause)
	case f.now.Sub(f.CrowdedAt) < crowdedFor && f.SessionMode != config.Shared:
		return verdict(Degraded, ActionConfigure, "A second client was refused",
			"It refused a new session while it had another. If it allows only one, set session_mode: shared, and restart the server if it still refuses.")
	case r.Slow:
		return verdict(Degraded, ActionConfigure, "Slow to answer",
			fmt.Sprintf("Calls go through, but its answers take longer than probe_timeout (%v). If that is usual for it, raise probe_timeout.", f.ProbeTimeout))
	}
	return Verdict{}
}

// onlyChecksNeedSignIn reports whether the operator's credentials are dead, while nothing speaks against callers' calls.
func (f facts) onlyChecksNeedSignIn() bool {
	callsGoOn := f.PerCaller() && f.Circuit.State == breaker.Closed && !f.restarting(f.now)
	return callsGoOn && (f.NeedsSignIn() || f.Token.Unreadable != "")
}

func (f facts) whyUnreadable() string {
	if f.Token.Unreadable == "" {
		return ""
	}
	return "Correct the key or sign in again: " + f.Token.Unreadable + "."
}

func (f facts) whySignIn() string {
	switch {
	case f.Token.Refusal != "":
		return "It cannot be given a token: " + f.Token.Refusal + "."
	case f.Token.Held:
		return "It rejects the gateway's token."
	case len(f.Server().Headers) > 0 || f.HasFixedCredentials():
		return "It rejects the gateway's credentials. If they are in its headers, correct them there."
	}
	return "It asks for credentials."
}

func (f facts) outage() string {
	o := f.Admin.Outage
	if o == nil {
		return ""
	}
	detail := fmt.Sprintf("%s failed between %s and %s. %s", count(o.Failures, "check"), stamp(o.FirstFailure), stamp(o.LastFailure), o.Reason)
	if f.AutoRecover {
		detail += " It comes back by itself once a check passes."
	}
	return detail
}

// degraded covers an upstream that can be used, but has a problem that is recent or is about to matter.
func (f facts) degraded() Verdict {
	left := f.Token.ExpiresAt.Sub(f.now)
	switch recent := f.Recent; {
	case f.storeUnavailable:
		return verdict(Degraded, ActionViewLogs, "Unknown while Redis is away", "Calls go on from what this instance last knew.")
	case f.Token.RefreshError != "":
		return verdict(Degraded, ActionViewLogs, "Token refresh is failing", "It is tried again by itself: "+f.Token.RefreshError+".")
	case f.Record.IssuerUnavailable:
		return verdict(Degraded, ActionViewLogs, "Token refresh is failing", f.Record.Cause)
	case f.now.Before(f.Circuit.PausedUntil):
		return verdict(Degraded, ActionViewLogs, "Rate-limited", "It has asked for a pause until "+stamp(f.Circuit.PausedUntil)+".")
	case f.Record.Throttled:
		return verdict(Degraded, ActionViewLogs, "Rate-limited", f.Record.Cause)
	case f.callsRefused(reason.RateLimited, time.Minute):
		return verdict(Degraded, ActionViewLogs, "Rate-limited", f.LastError.Message)
	case f.Record.Connection == state.Unstable:
		return verdict(Degraded, ActionViewLogs, "Unstable ("+count(f.Record.Failures, "failed check")+")", f.Record.Cause)
	case f.callsRefused(reason.NeedsReauth, state.RecentWindow):
		return verdict(Degraded, ActionLogin, "Some calls need a sign-in", f.LastError.Message)
	case len(f.failingTools()) > 0:
		return f.toolsFailing()
	case recent.Calls >= minRecentCalls && recent.Failed*10 > recent.Calls:
		return verdict(Degraded, ActionViewLogs, fmt.Sprintf("%d of %d recent calls failed", recent.Failed, recent.Calls), f.LastError.Message)
	case !f.Token.ExpiresAt.IsZero() && !f.Token.Renewable() && left <= time.Hour:
		minutes := max(left+time.Minute-1, 0) / time.Minute
		return verdict(Degraded, ActionLogin, fmt.Sprintf("Token expiring in %dm", minutes), "It cannot be refreshed. To get a refresh token, ask for offline access in oauth.scopes or oauth.auth_params.")
	case f.pendingInstructions:
		return f.instructionsPending()
	case f.PendingTools > 0:
		return verdict(Degraded, ActionApprove, count(f.PendingTools, "changed tool")+" awaiting approval", "They are hidden until they are approved.")
	}
	return Verdict{}
}

// callsRefused reports whether the latest error is a recent failed call of the given
// class. An upstream can pass its checks and still refuse calls.
func (f facts) callsRefused(class reason.Reason, within time.Duration) bool {
	e := f.LastError
	signedIn := class == reason.NeedsReauth && !e.Time.After(f.Token.ReconnectAt)
	return e.Type == state.CallFailed && e.Class == string(class) && f.now.Sub(e.Time) < within && !signedIn
}

// unchecked covers an upstream whose first or next check has not run.
func (f facts) unchecked() Verdict {
	const noScheduler = "No scheduler is running. Run serve with BREAKWATER_SCHEDULER=true, or `breakwater tick` each minute."
	next, planned := f.nextCheck(f.now)
	late, stopped := planned && f.now.After(next) && f.now.After(f.LeaseUntil), f.now.After(f.heartbeat.BackBy)
	switch {
	case f.Record.Connection != state.Ready && stopped:
		return verdict(Degraded, ActionRestart, "Not checked yet", noScheduler)
	case f.Record.Connection != state.Ready:
		return verdict(Degraded, ActionRestart, "Not checked yet", "Its first check is under way.")
	case late && stopped:
		return verdict(Degraded, ActionRestart, "Check overdue", noScheduler)
	case late && f.now.After(latest(next, f.Circuit.LastSuccess).Add(maxLateness)):
		return verdict(Degraded, ActionRestart, "Check overdue", "A scheduler is running, but has not checked it. See that it has the same config.")
	}
	return Verdict{}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// shortened returns the first few items, followed by a count of the rest. It may overwrite items.
func shortened(items []string) []string {
	const most = 8
	if more := len(items) - most; more > 0 {
		return append(items[:most], fmt.Sprintf("and %d more", more))
	}
	return items
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
