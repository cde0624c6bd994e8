package health

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// pollEvery is how soon a pass notices work that another instance has made due.
	pollEvery = 500 * time.Millisecond
	// surveyEvery is how often the schedule is held against the plans that it is derived from.
	surveyEvery = time.Minute
	// An entry that is this overdue, and not in the config, is in no scheduler's.
	orphanAfter = time.Hour
)

// Store holds the schedule and the leases. A method that needs a lease which it
// cannot have fails with state.ErrOvertaken.
type Store interface {
	Agenda(ctx context.Context, now, backBy time.Time) (state.Agenda, error)
	Schedule(ctx context.Context, due map[breaker.Key]time.Time) error
	ClaimCheck(ctx context.Context, lease state.Lease, now time.Time, force bool) (state.Status, error)
	RenewCheck(ctx context.Context, lease state.Lease, now time.Time) error
	FinishCheck(ctx context.Context, lease state.Lease, finding state.CheckResult) error
	outbox
}

// Scheduler makes the checks. It holds nothing that another would miss, so any
// number can share a store, and each check is made once.
type Scheduler struct {
	Store  Store
	Roster *registry.Registry
	Log    *slog.Logger
	Now    func() time.Time
	// Sleep waits between the tries of a check.
	Sleep func(context.Context, time.Duration) error

	surveying  sync.Mutex
	surveyed   []subject
	surveyedAt time.Time
}

// Span is how long a pass goes on taking work.
type Span struct {
	Length time.Duration
	// Gap is how long after its last look the next can be expected. Beyond that,
	// /health says that no scheduler is running.
	Gap time.Duration
	// Thrifty ends the pass as soon as nothing more will fall due within its length.
	Thrifty bool
}

// Once is the span of a pass that takes what is due now, and is started each minute.
func Once() Span { return Span{Gap: lateness} }

// For is the span of a pass that is started each minute, and billed while it runs.
func For(length time.Duration) Span { return Span{Length: length, Gap: lateness, Thrifty: true} }

// Continually is the span of a pass that ends only with its context.
func Continually() Span { return Span{Length: math.MaxInt64, Gap: 5 * time.Second} }

// Work counts the checks of a pass.
type Work struct{ Checked, Failed int }

// Pass does the work that falls due within the span, and returns when that is
// done. The error is the last trouble that it had with the store.
func (s *Scheduler) Pass(ctx context.Context, span Span) (Work, error) {
	p := &pass{
		Scheduler: s, busy: map[breaker.Key]bool{}, finished: make(chan struct{}, 1),
		contacts: newPlaces(10, time.Second), checks: newPlaces(32, 50*time.Millisecond),
	}
	for began := time.Now(); ctx.Err() == nil; {
		next, working := p.round(ctx, span.Gap)
		left := span.Length - time.Since(began)
		if left <= 0 || span.Thrifty && !working && (next.IsZero() || next.Sub(s.Now()) > left) {
			break
		}
		p.start(webhookJob, func() { p.note(s.deliver(ctx)) })
		p.idle(ctx, next)
	}
	p.jobs.Wait()
	if ctx.Err() == nil {
		p.note(s.deliver(ctx))
	}
	return p.work, p.err
}

// webhookJob is the key of the one job that is no upstream's.
const webhookJob breaker.Key = ""

// pass is one run of a scheduler.
type pass struct {
	*Scheduler
	contacts, checks places
	jobs             sync.WaitGroup
	finished         chan struct{}

	// lineup is what the schedule was last held against, and when.
	lineup  *registry.Snapshot
	amended time.Time

	mu   sync.Mutex
	busy map[breaker.Key]bool
	work Work
	err  error
}

// round starts the work that is due, and returns when more will be. While it is
// working, its checks may yet plan some for earlier.
func (p *pass) round(ctx context.Context, gap time.Duration) (next time.Time, working bool) {
	working = p.checking()
	agenda, err := p.agenda(ctx, gap)
	if err != nil {
		p.note(err)
		return time.Time{}, true // there may be work that it cannot see
	}
	var due []*registry.Upstream
	orphans := map[breaker.Key]time.Time{}
	for key, since := range agenda.Due {
		// What this config rules out is left to a scheduler with another.
		if t := p.Roster.Find(key.Name()); t != nil && t.Key == key && t.Problem == "" && t.StartupMode != config.Disabled {
			due = p.appendIdle(due, t)
		} else if p.Now().Sub(since) > orphanAfter {
			orphans[key] = time.Time{}
		}
	}
	p.note(p.Store.Schedule(ctx, orphans))
	statuses, err := p.Roster.Statuses(ctx, due...)
	p.note(err)
	for i, status := range statuses {
		queue := p.checks
		if !status.Record.Contacted {
			queue = p.contacts
		}
		p.start(due[i].Key, func() { queue.run(ctx, func() { p.visit(ctx, due[i]) }) })
	}
	return agenda.Next, working || len(due) > 0
}

// agenda returns what is due, having first amended the schedule if it may lack something.
func (p *pass) agenda(ctx context.Context, gap time.Duration) (state.Agenda, error) {
	if err := p.Roster.Sync(ctx); err != nil {
		return state.Agenda{}, err
	}
	now, lineup := p.Now(), p.Roster.Snapshot()
	agenda, err := p.Store.Agenda(ctx, now, now.Add(gap))
	if err != nil || !agenda.First && lineup == p.lineup && now.Sub(p.amended) < surveyEvery {
		return agenda, err
	}
	p.lineup = nil
	all, err := p.survey(ctx, lineup)
	if err != nil {
		return agenda, err
	}
	due := map[breaker.Key]time.Time{}
	for i, s := range all {
		if at, planned := s.nextVisit(now); planned {
			due[lineup.All[i].Key] = latest(latest(at, s.LeaseUntil), now)
		}
	}
	if err := p.Store.Schedule(ctx, due); err != nil {
		return agenda, err
	}
	p.lineup, p.amended = lineup, now
	return p.Store.Agenda(ctx, now, now.Add(gap))
}

func (s *Scheduler) survey(ctx context.Context, lineup *registry.Snapshot) ([]subject, error) {
	statuses, err := s.Roster.Statuses(ctx, lineup.All...)
	all := make([]subject, len(statuses))
	for i, status := range statuses {
		all[i] = subject{lineup.All[i].Upstream, status}
	}
	return all, err
}

// recentSurvey shares one survey among the checks that end together when a network
// fails. One that would have an upstream disabled is always fresh.
func (s *Scheduler) recentSurvey(ctx context.Context, since time.Time) (_ []subject, err error) {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	if now := s.Now(); now.Sub(s.surveyedAt) > fleet.CacheTTL || !widespread(s.surveyed, since) {
		s.surveyed, err = s.survey(ctx, s.Roster.Snapshot())
		s.surveyedAt = now
	}
	return s.surveyed, err
}

func (p *pass) visit(ctx context.Context, target *registry.Upstream) {
	contacted, err := (&check{Scheduler: p.Scheduler, target: target}).run(ctx)
	e := upstream.AsError(err)
	if e == nil && err != nil {
		p.note(err)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.finished) == 0 {
		p.finished <- struct{}{}
	}
	if contacted && (e == nil || e.Fault != upstream.Abandoned) {
		if p.work.Checked++; e != nil {
			p.work.Failed++
		}
	}
}

func (p *pass) checking() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.busy) > 1 || len(p.busy) == 1 && !p.busy[webhookJob]
}

func (p *pass) appendIdle(targets []*registry.Upstream, t *registry.Upstream) []*registry.Upstream {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy[t.Key] {
		return targets
	}
	return append(targets, t)
}

// start runs a job unless it is running already.
func (p *pass) start(key breaker.Key, job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy[key] {
		return
	}
	p.busy[key] = true
	p.jobs.Go(func() {
		job()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.busy, key)
	})
}

// idle waits for the next round: until work falls due, or a visit has ended and planned some.
func (p *pass) idle(ctx context.Context, next time.Time) {
	const shortest = 50 * time.Millisecond
	wait := pollEvery
	if !next.IsZero() {
		wait = min(wait, next.Sub(p.Now()))
	}
	select {
	case <-time.After(wait - shortest):
	case <-p.finished:
	case <-ctx.Done():
	}
	_ = clock.Sleep(ctx, shortest) // the pass sees that ctx has ended
}

// note keeps an error. Losing a race for a lease is none, and the store logs its own.
func (p *pass) note(err error) {
	if err == nil || errors.Is(err, state.ErrOvertaken) {
		return
	}
	if !errors.Is(err, fleet.ErrStoreUnavailable) {
		p.Log.Error("the scheduled pass failed unexpectedly", "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = err
}
