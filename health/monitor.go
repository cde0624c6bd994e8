package health

import (
	"cmp"
	"context"
	"time"

	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Monitor reports health. It reads the store, and never contacts an upstream.
type Monitor struct {
	Roster *registry.Registry
	Now    func() time.Time
	// ConfigProblem says what is wrong with this instance's config file, or returns "".
	ConfigProblem func() string
}

// Report returns the health of everything, in two round trips however many upstreams there are.
func (m *Monitor) Report(ctx context.Context) Report {
	_ = m.Roster.Sync(ctx) // the next read fails too
	entries, pulse, err := m.read(ctx, m.Roster.Snapshot().All)
	r := Report{Status: Healthy, Store: Part{Status: "ok"}, Scheduler: Part{Status: "running"}, Config: Part{Status: "ok"}, Upstreams: entries}
	switch {
	case err != nil:
		r.Store, r.Scheduler = Part{"unavailable", err.Error()}, Part{Status: "unknown"}
	case pulse.Seen.IsZero():
		r.Scheduler = Part{"stopped", "No scheduler has run."}
	case m.Now().After(pulse.BackBy):
		r.Scheduler = Part{"stopped", "The last scheduler was seen at " + stamp(pulse.Seen) + "."}
	}
	if problem := m.ConfigProblem(); problem != "" {
		r.Config = Part{"broken", problem}
	}

	working := 0
	for _, e := range entries {
		switch e.Health.Level {
		case Healthy:
			r.Totals.Healthy++
		case Degraded:
			r.Totals.Degraded++
		case Unhealthy:
			r.Totals.Unhealthy++
		}
		if e.State.Serves() && e.Health.Level != Unhealthy {
			working++
		}
	}
	switch {
	case r.Totals.Unhealthy > 0 && working == 0:
		r.Status = Unhealthy
	case r.Totals.Healthy < len(entries), r.Scheduler.Status != "running", r.Config.Status != "ok":
		r.Status = Degraded
	}
	return r
}

// Entry returns the health of the named upstream. It fails as Roster.Locate does.
func (m *Monitor) Entry(ctx context.Context, name string) (Entry, error) {
	target, err := m.Roster.Locate(ctx, name, nil)
	if err != nil {
		return Entry{}, err
	}
	return m.Entries(ctx, target)[0], nil
}

// Entries returns the health of the targets.
func (m *Monitor) Entries(ctx context.Context, targets ...*registry.Upstream) []Entry {
	entries, _, _ := m.read(ctx, targets)
	return entries
}

// read returns entries even with an error, from what this instance last knew.
func (m *Monitor) read(ctx context.Context, targets []*registry.Upstream) (entries []Entry, pulse state.Pulse, err error) {
	var statuses []state.Status
	reads := m.Roster.Reads()
	m.Roster.ReadStatuses(reads, targets, func(s []state.Status, e error) { statuses, err = s, cmp.Or(err, e) })
	reads.ReadPulse(func(p state.Pulse, e error) { pulse, err = p, cmp.Or(err, e) })
	reads.Send(ctx)

	entries, now := make([]Entry, len(targets)), m.Now()
	for i, t := range targets {
		f := facts{subject: subject{Upstream: t.Upstream}, now: now, pulse: pulse, storeAway: err != nil}
		if err == nil {
			f.Status = statuses[i]
		} else {
			f.Status, _ = t.Status()
			f.Circuit = t.Endpoint.Breaker.Seen()
		}
		if f.Admin.State.Serves() {
			f.PendingTools = pendingTools(ctx, t, f.Status)
		}
		entries[i] = f.entry()
	}
	return entries, pulse, err
}

// pendingTools reads the store only the first time that it meets a difference.
func pendingTools(ctx context.Context, t *registry.Upstream, status state.Status) int {
	switch {
	case !t.PinTools || status.Approved == status.Catalogue.Digests[catalogue.Tools]:
		return 0
	case status.Approved == "":
		return status.Catalogue.Counts[catalogue.Tools]
	}
	offered, err := t.ApprovedCatalogue(ctx)
	if err != nil {
		return 0 // the report says that the store is away
	}
	return len(offered.Pending)
}
