package health

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// After this many failed checks in a row, the connection state is "error". If none got an answer, the circuit opens too.
const failedCheckLimit = 3

// observations are what a probe that has passed has learned about the upstream.
type observations struct {
	latency time.Duration
	slow    bool
	habits  state.Habits
	// listed is nil if the check did not list the upstream.
	listed *catalogue.Catalogue
}

// lastObservations stand in for those of a probe that a recent call has made unnecessary.
func (s upstreamState) lastObservations() observations {
	return observations{latency: s.Record.Latency, habits: s.Record.Habits}
}

// resultOf returns the result of a probe that began and ended at the given times. e is its error, or nil.
func (s upstreamState) resultOf(p *probe, began, at time.Time, e *upstream.Error) state.CheckResult {
	if e != nil {
		result := s.failed(began, at, e, p.reached)
		lastCheckPassed := s.Record.Contacted && s.Record.Failures == 0
		wasWorking := lastCheckPassed || s.Circuit.LastSuccess.After(s.Record.CheckedAt)
		if wasWorking && p.gone {
			result.HoldUntil = at.Add(s.HoldTimeout)
		}
		return result
	}
	result := s.passed(at, p.observations())
	result.Began = at.Add(-p.latency)
	if p.opened {
		result.CheckSession = &p.session
	}
	if p.listed != nil {
		result.Record.Partial = p.listError != nil
	}
	if e := p.listError; e != nil {
		result.Error = &state.Event{Type: state.CheckFailed, Class: string(e.Reason()), Message: "The upstream " + e.Description + "."}
	}
	return result
}

// passed returns the result of a check that the upstream answered at the given time.
func (s upstreamState) passed(at time.Time, found observations) state.CheckResult {
	listed := found.listed
	r := state.Record{Connection: state.Ready, Contacted: true, PassedAt: at, Latency: found.latency, Slow: found.slow, Habits: found.habits}
	r.SyncedAt, r.Relisted, r.Partial, r.EmptySince = s.Record.SyncedAt, s.Record.Relisted, s.Record.Partial, s.Record.EmptySince
	if listed != nil {
		r.SyncedAt, r.Relisted, r.EmptySince = at, s.RelistAt, time.Time{}
	}
	if listed != nil && listed.Counts[catalogue.Tools] == 0 {
		r.EmptySince = cmp.Or(s.Record.EmptySince, at)
	}
	result := s.resultWith(r, at, "", "The upstream answers.")
	result.Began, result.Passed = at, true
	if listed != nil && listed.Revision != s.Catalogue.Revision {
		result.Catalogue = listed
		if s.Catalogue.Revision != "" && listed.Content != s.Catalogue.Content {
			message := "Its listings have changed. It now has " + contents(listed) + "."
			result.Events = append(result.Events, state.Event{Type: state.CatalogueChanged, Message: message})
		}
	}
	return result
}

func contents(c *catalogue.Catalogue) string {
	return fmt.Sprintf("%s, %s, %s and %s", count(c.Counts[catalogue.Tools], "tool"), count(c.Counts[catalogue.Prompts], "prompt"),
		count(c.Counts[catalogue.Resources], "resource"), count(c.Counts[catalogue.Templates], "template"))
}

// failed returns the result of a check that began and failed at the given times.
// alive says that the upstream answered and only its listing failed, which is not an outage.
func (s upstreamState) failed(began, at time.Time, e *upstream.Error, alive bool) state.CheckResult {
	r := s.Record
	r.Silence, r.Rejections, r.Credentials = state.Silence{}, 0, ""
	r.Cause = s.HideCredentials("The upstream " + e.Description + ".")
	if e.Body.Failed && e.Status >= http.StatusBadRequest { // the description has only the status
		r.Cause += fmt.Sprintf(" It said %.200q.", s.HideCredentials(e.Body.ErrorText()))
	}
	r.Setting, r.Unreachable, r.LacksScope = e.Setting, e.Fault == upstream.Unreachable, e.Fault == upstream.NeedsScope
	if r.Setting == "" && !r.Contacted {
		r.Setting = s.settingAtFault(e, alive)
	}
	if r.Failures == 0 {
		r.FailingSince = began
	}
	r.Throttled = e.Fault == upstream.Throttled || e.RetryAfter > 0
	r.IssuerUnavailable = e.Fault == upstream.IssuerUnavailable
	switch {
	case r.Throttled, r.IssuerUnavailable:
		r.Rejections, r.Credentials = s.Record.Rejections, s.Record.Credentials
	case e.Fault == upstream.Unauthorized:
		r.Connection, r.Failures, r.Rejections, r.Credentials = state.NeedsReauth, 0, s.Record.Rejections+1, s.Fingerprint()
	case r.Connection.Connected() && r.Failures+1 < failedCheckLimit:
		r.Connection, r.Failures = state.Unstable, r.Failures+1
	default:
		r.Connection, r.Failures = state.Failed, r.Failures+1
	}
	if breaker.Blames(e) && !alive {
		r.Silence = s.extendedSilence(began)
	}

	var pausedUntil time.Time
	if e.RetryAfter > 0 {
		pausedUntil = at.Add(min(e.RetryAfter, s.MaxBackoff))
	}
	if s.PerCaller() && e.Fault == upstream.Throttled { // only the checks pause, since callers have other credentials
		r.PausedUntil, pausedUntil = pausedUntil, time.Time{}
	}
	result := s.resultWith(r, at, string(e.Reason()), r.Cause)
	result.Error, result.SilentSince = &state.Event{Type: state.CheckFailed, Class: string(e.Reason()), Message: r.Cause}, r.Silence.Since
	if r.Silence.Checks >= failedCheckLimit && s.FailureThreshold > 0 {
		result.OpenUntil = at.Add(breaker.Policy{MaxBackoff: s.MaxBackoff}.OpenFor(s.Circuit.Openings))
	}
	result.Began, result.PauseUntil = began, pausedUntil
	return result
}

// extendedSilence returns the streak of unanswered checks, with one more that began at the given time.
func (s upstreamState) extendedSilence(began time.Time) state.Silence {
	silence := s.Record.Silence
	if silence.Checks == 0 || s.Circuit.LastSuccess.After(silence.Since) {
		silence = state.Silence{Since: began}
	}
	if due, _ := s.nextCheck(began); silence.Checks > 0 && began.Sub(due) > max(maxLateness, s.AutoDisableAfter/2) {
		silence.ExcusedAt = began // no checks ran for a while, as when a laptop sleeps
	}
	silence.Checks++
	return silence
}

// settingAtFault returns the config key that is the likely cause of e, for an upstream that has never worked. It may be "".
func (s upstreamState) settingAtFault(e *upstream.Error, alive bool) string {
	_, unknownHost := errors.AsType[*net.DNSError](e)
	switch {
	case e.ForgotSession:
		return "replicas"
	case e.Fault == upstream.WrongAddress, e.Fault == upstream.Malformed, unknownHost:
		return "url"
	case e.Fault == upstream.Forbidden:
		return "headers"
	case s.RunsProcess() && !alive && (e.Fault == upstream.ServerError || e.Fault == upstream.Broken):
		return "command"
	case e.Fault == upstream.Rejected && s.Protocol != "" && !alive && (s.Protocol.Modern() || e.RefusesParams()):
		return "protocol"
	default:
		return ""
	}
}

// resultWith returns the result that stores a record, with an event if the connection state has changed.
func (s upstreamState) resultWith(r state.Record, at time.Time, class, message string) state.CheckResult {
	r.CheckedAt, r.Wakes, r.Since, r.Grant = at, s.Wakes, s.Record.Since, s.Token.Grant
	result := state.CheckResult{Record: &r}
	if from := s.Record.Connection; r.Connection != from {
		r.Since = at
		result.Events = []state.Event{{Type: state.ConnectionChanged, From: string(from), To: string(r.Connection), Class: class, Message: message}}
	}
	return result
}

// withNextDue adds to a result the time at which the upstream is due again. If the
// store rejects a part of the result, the upstream merely becomes due too early.
func (s upstreamState) withNextDue(result state.CheckResult, now time.Time) state.CheckResult {
	if result.Record != nil {
		s.Record = *result.Record
	}
	if result.Catalogue != nil {
		s.Catalogue = result.Catalogue.Summary
	}
	if result.Admin != nil {
		s.Admin = *result.Admin
	}
	if result.Passed {
		s.Circuit.HoldUntil = time.Time{}
	} else if !result.HoldUntil.IsZero() {
		s.Circuit.HoldUntil = result.HoldUntil
	}
	next, planned := s.nextDue(now)
	result.At, result.Wakes, result.Next, result.Unscheduled = now, s.Wakes, latest(next, now), !planned
	return result
}
