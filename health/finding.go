package health

import (
	"fmt"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// After this many failed checks in a row a connection is in error, and if none got an answer the circuit opens.
const failedChecks = 3

// passed returns the finding of a check that the upstream answered at the given time.
func (s subject) passed(at time.Time, latency time.Duration, listed *catalogue.Catalogue) state.CheckResult {
	r := state.Record{Connection: state.Ready, Contacted: true, PassedAt: at, SyncedAt: s.Record.SyncedAt, Relisted: s.Record.Relisted, Partial: s.Record.Partial, Latency: latency}
	if listed != nil {
		r.SyncedAt, r.Relisted = at, s.RelistAt
	}
	f := s.recording(r, at, "", "The upstream answers.")
	f.Passed = true
	if listed != nil && listed.Revision != s.Catalogue.Revision {
		f.Catalogue = listed
		if s.Catalogue.Revision != "" && listed.Content != s.Catalogue.Content {
			f.Events = append(f.Events, state.Event{Type: state.CatalogueChanged, Message: "Its listings have changed. It now has " + contents(listed) + "."})
		}
	}
	return f
}

func contents(c *catalogue.Catalogue) string {
	return fmt.Sprintf("%s, %s, %s and %s", count(c.Counts[catalogue.Tools], "tool"), count(c.Counts[catalogue.Prompts], "prompt"),
		count(c.Counts[catalogue.Resources], "resource"), count(c.Counts[catalogue.Templates], "template"))
}

// failed returns the finding of a check that began and failed at the given times.
// alive says that it got as far as the listings, and so that there is no outage.
func (s subject) failed(began, at time.Time, e *upstream.Error, alive bool) state.CheckResult {
	r := s.Record
	r.Cause, r.Silence, r.Rejections, r.Credentials = s.Scrub("The upstream "+e.Description+"."), state.Silence{}, 0, ""
	switch r.Throttled, r.Stranded = e.Fault == upstream.Throttled || e.RetryAfter > 0, e.Fault == upstream.IssuerUnavailable; {
	case r.Throttled, r.Stranded:
		r.Rejections, r.Credentials = s.Record.Rejections, s.Record.Credentials
	case e.Fault == upstream.Unauthorized:
		r.Connection, r.Failures, r.Rejections, r.Credentials = state.NeedsReauth, 0, s.Record.Rejections+1, s.Fingerprint()
	default:
		if r.Failures++; r.Connection.Connected() && r.Failures < failedChecks {
			r.Connection = state.Unstable
		} else {
			r.Connection = state.Failed
		}
	}
	if breaker.Blames(e) && !alive {
		if r.Silence = s.Record.Silence; r.Silence.Checks == 0 || s.Circuit.LastSuccess.After(r.Silence.Since) {
			r.Silence = state.Silence{Since: began}
		}
		if due, _ := s.nextCheck(began); r.Silence.Checks > 0 && began.Sub(due) > max(lateness, s.AutoDisableAfter/2) {
			r.Silence.ExcusedAt = began // nobody was looking, as when a laptop sleeps
		}
		r.Silence.Checks++
	}

	f := s.recording(r, at, string(e.Reason()), r.Cause)
	f.Error, f.SilentSince = &state.Event{Type: state.CheckFailed, Class: string(e.Reason()), Message: r.Cause}, r.Silence.Since
	if r.Silence.Checks >= failedChecks && s.FailureThreshold > 0 {
		f.OpenUntil = at.Add(breaker.Policy{MaxBackoff: s.MaxBackoff}.OpenFor(s.Circuit.Openings))
	}
	if e.RetryAfter > 0 {
		f.PauseUntil = at.Add(min(e.RetryAfter, s.MaxBackoff))
	}
	return f
}

// recording returns the finding that stores a record, with an event if the connection state has changed.
func (s subject) recording(r state.Record, at time.Time, class, message string) state.CheckResult {
	r.CheckedAt, r.Wakes, r.Since, r.Grant = at, s.Wakes, s.Record.Since, s.Token.Grant
	f := state.CheckResult{Record: &r}
	if from := s.Record.Connection; r.Connection != from {
		r.Since = at
		f.Events = []state.Event{{Type: state.ConnectionChanged, From: string(from), To: string(r.Connection), Class: class, Message: message}}
	}
	return f
}

// silentTooLong reports whether a record calls for auto-disabling, unless the fault is the gateway's own.
func (s subject) silentTooLong(r state.Record) bool {
	return s.Admin.State.Serves() && s.AutoDisableThreshold > 0 && r.Silence.Checks >= s.AutoDisableThreshold &&
		r.CheckedAt.Sub(latest(r.Silence.Since, r.Silence.ExcusedAt)) >= s.AutoDisableAfter
}

// widespread reports whether so many upstreams are silent that the gateway's own
// network is the likelier cause: three or more, and most of those that have been
// checked since the given time.
func widespread(all []subject, since time.Time) bool {
	checked, silent := 0, 0
	for _, s := range all {
		if r := s.Record; s.Admin.State.Serves() && s.Problem == "" && r.Connection != state.NeedsReauth && (r.Silence.Checks > 0 || r.CheckedAt.After(since)) {
			checked++
			silent += min(s.Record.Silence.Checks, 1)
		}
	}
	return silent >= 3 && 2*silent > checked
}

// disable adds to a finding the move that takes the upstream out of service.
func (s subject) disable(f *state.CheckResult) error {
	r := f.Record
	outage := &state.Outage{Reason: r.Cause, Class: f.Error.Class, Failures: r.Silence.Checks, FirstFailure: shown(r.Silence.Since), LastFailure: shown(r.CheckedAt)}
	message := fmt.Sprintf("Auto-disabled after %s in %v. %s To bring it back: %s", count(outage.Failures, "failed check"),
		outage.LastFailure.Sub(outage.FirstFailure).Round(time.Second), outage.Reason, ActionEnable.Command(s.Name))
	if err := s.move(f, state.AutoDisable, outage.Class, message); err != nil {
		return err
	}
	f.Admin.Outage, f.Admin.Key, f.Admin.Before = outage, breaker.NewKey(s.Name, s.Identity()), s.Admin.State
	return nil
}

func (s subject) move(f *state.CheckResult, move state.Move, class, message string) error {
	admin, err := s.Admin.After(move, f.Record.CheckedAt)
	f.Admin = &admin
	f.AdminEvent = state.Event{Type: state.AdminChanged, From: string(s.Admin.State), To: string(admin.State), Class: class, Message: message}
	return err
}

// planning completes a finding with when the upstream is due again. If the store
// decides otherwise than foreseen here, the next visit just comes early.
func (s subject) planning(f state.CheckResult, now time.Time) state.CheckResult {
	if f.Record != nil {
		s.Record = *f.Record
	}
	if f.Catalogue != nil {
		s.Catalogue = f.Catalogue.Summary
	}
	if f.Admin != nil {
		s.Admin = *f.Admin
	}
	next, planned := s.nextVisit(now)
	f.At, f.Wakes, f.Next, f.Rest = now, s.Wakes, latest(next, now), !planned
	return f
}
