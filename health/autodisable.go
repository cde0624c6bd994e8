package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream/state"
)

// An upstream that has answered no check for long is auto-disabled, unless so
// many upstreams are silent that the gateway's own network is the likelier cause.

// silentTooLong reports whether a record calls for auto-disabling, unless the fault is the gateway's own.
func (s upstreamState) silentTooLong(r state.Record) bool {
	return s.Admin.State.Serves() && !s.restarting(r.CheckedAt) && s.AutoDisableThreshold > 0 && r.Silence.Checks >= s.AutoDisableThreshold &&
		r.CheckedAt.Sub(latest(r.Silence.Since, r.Silence.ExcusedAt)) >= s.AutoDisableAfter
}

// disableUnlessWidespread adds the auto-disabling to the result of a failed check, unless most upstreams are failing.
func (c *check) disableUnlessWidespread(ctx context.Context, result *state.CheckResult) error {
	all, err := c.recentStates(ctx, result.SilentSince)
	if err != nil {
		return err
	}
	all = slices.Clone(all)
	if i := slices.IndexFunc(all, func(s upstreamState) bool { return s.Name == c.Name }); i >= 0 {
		all[i].Record = *result.Record
	}
	if !widespread(all, result.SilentSince) {
		return c.disable(result)
	}
	// Restart the outage's clock. Otherwise the last upstream to be checked after the network's return would be disabled.
	result.Record.Silence.ExcusedAt = result.Record.CheckedAt
	c.u.Log.Warn("not auto-disabling: most upstreams are failing, which points at the gateway's own network")
	return nil
}

// widespread reports whether so many upstreams do not answer that the gateway's own
// network is the likelier cause: three or more, and most of those that have been
// checked since the given time.
func widespread(all []upstreamState, since time.Time) bool {
	checked, silent := 0, 0
	for _, s := range all {
		inService := s.Admin.State.Serves() && s.Problem == "" && s.Record.Connection != state.NeedsReauth
		if inService && (s.Record.Silence.Checks > 0 || s.Record.CheckedAt.After(since)) {
			checked++
			silent += min(s.Record.Silence.Checks, 1)
		}
	}
	return silent >= 3 && 2*silent > checked
}

// recentStates lets the checks that fail together in a network outage share one read of all
// upstreams. States that would lead to an auto-disable are never taken from the cache.
func (s *Scheduler) recentStates(ctx context.Context, since time.Time) (_ []upstreamState, err error) {
	s.statesMu.Lock()
	defer s.statesMu.Unlock()
	if now := s.Now(); now.Sub(s.statesReadAt) > fleet.CacheTTL || !widespread(s.states, since) {
		s.states, err = s.readStates(ctx, s.Roster.Snapshot())
		s.statesReadAt = now
	}
	return s.states, err
}

// disable adds to a result the admin change that takes the upstream out of service.
func (s upstreamState) disable(result *state.CheckResult) error {
	r := result.Record
	outage := &state.Outage{Reason: r.Cause, Class: result.Error.Class, Failures: r.Silence.Checks}
	outage.FirstFailure, outage.LastFailure = forDisplay(r.Silence.Since), forDisplay(r.CheckedAt)
	message := fmt.Sprintf("Auto-disabled after %s in %v. %s To bring it back: %s", count(outage.Failures, "failed check"),
		outage.LastFailure.Sub(outage.FirstFailure).Round(time.Second), outage.Reason, ActionEnable.Command(s.Name))
	if err := s.changeAdminState(result, state.AutoDisable, outage.Class, message); err != nil {
		return err
	}
	result.Admin.Outage, result.Admin.Key, result.Admin.Before = outage, breaker.NewKey(s.Name, s.Identity()), s.Admin.State
	return nil
}

// changeAdminState adds to a result a change of the admin state, with its event.
func (s upstreamState) changeAdminState(result *state.CheckResult, move state.Move, class, message string) error {
	admin, err := s.Admin.After(move, result.Record.CheckedAt)
	result.Admin = &admin
	result.AdminEvent = state.Event{Type: state.AdminChanged, From: string(s.Admin.State), To: string(admin.State), Class: class, Message: message}
	return err
}
