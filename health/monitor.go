package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Monitor reports health. It reads the store, and never contacts an upstream.
type Monitor struct {
	// Roster is the registry of upstreams.
	Roster *registry.Registry
	Now    func() time.Time
	// ConfigProblem says what is wrong with this instance's config file, or returns "".
	ConfigProblem func() string
}

// Report returns the health of everything, in two round trips however many upstreams there are.
func (m *Monitor) Report(ctx context.Context) Report {
	_ = m.Roster.Sync(ctx) // if this fails, the next read reports it
	entries, heartbeat, err := m.read(ctx, m.Roster.Snapshot().All)
	r := Report{Status: Healthy, Upstreams: entries}
	r.Store.Status, r.Scheduler.Status, r.Config.Status = "ok", "running", "ok"
	switch {
	case err != nil:
		r.Store, r.Scheduler = Part{"unavailable", err.Error()}, Part{Status: "unknown"}
	case heartbeat.Seen.IsZero():
		r.Scheduler = Part{"stopped", "No scheduler has run."}
	case m.Now().After(heartbeat.BackBy):
		r.Scheduler = Part{"stopped", "The last scheduler was seen at " + stamp(heartbeat.Seen) + "."}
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
	u, err := m.Roster.Locate(ctx, name, nil)
	if err != nil {
		return Entry{}, err
	}
	return m.Entries(ctx, u)[0], nil
}

// Entries returns the health of the given upstreams.
func (m *Monitor) Entries(ctx context.Context, upstreams ...*registry.Upstream) []Entry {
	entries, _, _ := m.read(ctx, upstreams)
	return entries
}

// read returns entries even if the store fails. They then show what this instance last knew.
func (m *Monitor) read(ctx context.Context, upstreams []*registry.Upstream) (entries []Entry, heartbeat state.Heartbeat, err error) {
	var statuses []state.Status
	reads := m.Roster.Reads()
	for _, u := range upstreams {
		u.Flush(reads, 0) // so that the counters include this instance's latest calls
	}
	m.Roster.ReadStatuses(ctx, reads, upstreams, func(s []state.Status, e error) { statuses, err = s, cmp.Or(err, e) })
	m.Roster.Sets.Refresh(reads)
	reads.ReadPulse(func(p state.Heartbeat, e error) { heartbeat, err = p, cmp.Or(err, e) })
	reads.Send(ctx)

	entries, now := make([]Entry, len(upstreams)), m.Now()
	patterns := patternsByUpstream(m.Roster.Sets.All())
	for i, u := range upstreams {
		f := facts{upstreamState: upstreamState{Upstream: u.Upstream}, now: now, heartbeat: heartbeat, storeUnavailable: err != nil}
		if err == nil {
			f.Status = statuses[i]
		} else {
			f.Status = u.LastKnown()
		}
		f.narrowToOffered(ctx, u)
		f.mismatches = findMismatches(ctx, u, patterns[u.Name], m.Roster.NameLimit())
		entries[i] = f.entry()
	}
	return entries, heartbeat, err
}

// narrowToOffered leaves the tools that the upstream's filters hide out of the catalogue's summary, and
// counts what awaits approval. It reads the store at most once for each change of the catalogue.
// If that fails, the report says that the store is unavailable.
func (f *facts) narrowToOffered(ctx context.Context, u *registry.Upstream) {
	if !u.Tools.IsZero() && f.Catalogue.Revision != "" {
		listed, err := u.ListedCatalogue(ctx)
		if err != nil {
			return
		}
		f.Catalogue = listed.Filtered(u.Tools).Summary
	}
	summary := f.Catalogue
	allApproved := f.Approved == cmp.Or(summary.ApprovalDigest, summary.Digests[catalogue.Tools])
	if !u.PinTools || allApproved || !f.Admin.State.Serves() {
		return
	}
	if f.Approved == "" {
		f.PendingTools, f.pendingInstructions = summary.Counts[catalogue.Tools], summary.ApprovalDigest != ""
		return
	}
	approved, err := u.ApprovedCatalogue(ctx)
	if err != nil {
		return
	}
	f.PendingTools, f.Catalogue.Flaws = len(approved.Pending), approved.Flaws
	f.pendingInstructions = slices.ContainsFunc(approved.Pending, catalogue.Change.IsInstructions)
	if f.pendingInstructions {
		f.PendingTools--
	}
}
