package health

import (
	"context"
	"errors"
	"log/slog"
	"maps"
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
	// pollEvery is how soon a scheduler notices work that another instance has made due.
	pollEvery = 750 * time.Millisecond
	// reconcileEvery is how often the schedule is compared with the statuses that it is derived from.
	reconcileEvery = time.Minute
	sweepEvery     = 10 * time.Second
	// A schedule entry that is this overdue is in no scheduler's config, and is removed.
	orphanAfter = time.Hour
)

// Store holds the schedule and the leases. A method fails with
// state.ErrOvertaken if it cannot get its lease, or has lost it.
type Store interface {
	Agenda(ctx context.Context, now, backBy time.Time) (state.Agenda, error)
	Glance(ctx context.Context, now, backBy time.Time) (_ state.Agenda, complete bool, _ error)
	Schedule(ctx context.Context, due map[breaker.Key]time.Time) error
	ClaimCheck(ctx context.Context, lease state.Lease, now time.Time, force bool) (state.Status, error)
	RenewCheck(ctx context.Context, lease state.Lease, now time.Time) error
	FinishCheck(ctx context.Context, lease state.Lease, result state.CheckResult) error
	outbox
}

// Scheduler runs the checks. All its state is in the store, so any number of
// schedulers can share a store, and each check runs once.
type Scheduler struct {
	Store Store
	// Roster is the registry of upstreams.
	Roster *registry.Registry
	Log    *slog.Logger
	Now    func() time.Time
	// Sleep waits between the tries of a check.
	Sleep func(context.Context, time.Duration) error
	// Sweep, if it is not nil, ends the upstream sessions of expired sessions.
	Sweep func(context.Context) error

	statesMu     sync.Mutex
	states       []upstreamState
	statesReadAt time.Time
}

// Span says how long one run of the scheduler keeps starting work.
type Span struct {
	Length time.Duration
	// Gap is the longest expected time between two reads of the schedule. After
	// that time, /health says that no scheduler is running.
	Gap time.Duration
	// Thrifty ends the run as soon as nothing more will become due within Length.
	Thrifty bool
}

// Once is the span of a run that takes what is due now, and is started each minute.
func Once() Span { return Span{Gap: maxLateness} }

// For is the span of a run that is started each minute, and billed while it runs.
func For(length time.Duration) Span { return Span{Length: length, Gap: maxLateness, Thrifty: true} }

// Continually is the span of a run that ends only with its context.
func Continually() Span { return Span{Length: math.MaxInt64, Gap: 5 * time.Second} }

// Work counts the checks of one run.
type Work struct{ Checked, Failed int }

// Pass is one run of the scheduler. It does the work that becomes due within the
// span, and returns when that work is done. The error is the last one from the store.
func (s *Scheduler) Pass(ctx context.Context, span Span) (Work, error) {
	r := &schedulerRun{
		Scheduler: s, busy: map[breaker.Key]bool{}, finished: make(chan struct{}, 1),
		firstContacts: limiter{slots: make(chan struct{}, 10), maxHold: time.Second},
		checks:        limiter{slots: make(chan struct{}, 32), maxHold: 50 * time.Millisecond},
	}
	for began := time.Now(); ctx.Err() == nil; {
		next, working := r.startDueChecks(ctx, span.Gap)
		r.sweepIfDue(ctx)
		left := span.Length - time.Since(began)
		moreToDo := working || !next.IsZero() && next.Sub(s.Now()) <= left
		if left <= 0 || span.Thrifty && !moreToDo {
			break
		}
		r.start(webhookJob, func() { r.recordError(r.webhook.deliverIfDue(ctx, s)) })
		r.wait(ctx, next)
	}
	r.jobs.Wait()
	if ctx.Err() == nil {
		_, err := s.deliver(ctx)
		r.recordError(err)
	}
	return r.work, r.err
}

// These are the keys of the jobs that deliver events, and that call Sweep. Every other job has its upstream's key.
const (
	webhookJob breaker.Key = ":webhook"
	sweepJob   breaker.Key = ":sweep"
)

func (r *schedulerRun) sweepIfDue(ctx context.Context) {
	if r.Sweep != nil && time.Since(r.sweptAt) >= sweepEvery {
		r.sweptAt = time.Now()
		r.start(sweepJob, func() { r.recordError(r.Sweep(ctx)) })
	}
}

// schedulerRun is the state of one call of Pass.
type schedulerRun struct {
	*Scheduler
	firstContacts, checks limiter
	jobs                  sync.WaitGroup
	finished              chan struct{}

	// snapshot holds the upstreams that the schedule was last reconciled with, or is nil if it has to be reconciled again.
	snapshot             *registry.Snapshot
	reconciledAt         time.Time
	heartbeatAt, sweptAt time.Time
	webhook              webhookPoll

	mu   sync.Mutex
	busy map[breaker.Key]bool
	work Work
	err  error
}

// startDueChecks starts the checks that are due, and returns when the next one will be.
// working is true while checks are running, since they may schedule earlier work.
func (r *schedulerRun) startDueChecks(ctx context.Context, gap time.Duration) (next time.Time, working bool) {
	r.mu.Lock()
	running := maps.Clone(r.busy)
	r.mu.Unlock()
	delete(running, webhookJob)
	delete(running, sweepJob)
	agenda, err := r.agenda(ctx, gap)
	if err != nil {
		r.recordError(err)
		return time.Time{}, true // work may be due
	}
	var due []*registry.Upstream
	orphans := map[breaker.Key]time.Time{}
	for key, since := range agenda.Due {
		// An upstream that this config rules out is left to a scheduler with another config.
		u := r.Roster.Find(key.Name())
		checkable := u != nil && u.Key == key && u.Problem == "" && u.StartupMode != config.Disabled
		if checkable && !running[key] {
			due = append(due, u)
		} else if !checkable && r.Now().Sub(since) > orphanAfter {
			orphans[key] = time.Time{}
		}
	}
	r.recordError(r.Store.Schedule(ctx, orphans))
	for _, u := range due {
		queue := r.checks
		if status := u.Tracker.Status(); status == nil || !status.Record.Contacted {
			queue = r.firstContacts
		}
		r.start(u.Key, func() { queue.run(ctx, func() { r.runCheck(ctx, u) }) })
	}
	return agenda.Next, len(running) > 0 || len(due) > 0
}

// agenda returns what is due. An idle scheduler asks all the time, so it uses the store's cheaper Glance whenever that is enough.
func (r *schedulerRun) agenda(ctx context.Context, gap time.Duration) (state.Agenda, error) {
	now := r.Now()
	if !r.isReconciled(now) {
		return r.wholeAgenda(ctx, gap)
	}
	var backBy time.Time
	if now.Sub(r.heartbeatAt) >= gap*2/5 {
		backBy, r.heartbeatAt = now.Add(gap), now
	}
	agenda, complete, err := r.Store.Glance(ctx, now, backBy)
	if err == nil && len(agenda.Due) > 0 {
		err = r.Roster.Sync(ctx) // an upstream is due as soon as it has been added or changed
	}
	if err != nil || complete && !agenda.First {
		return agenda, err
	}
	if agenda.First { // the store has been emptied
		r.snapshot = nil
	}
	return r.wholeAgenda(ctx, gap)
}

func (r *schedulerRun) isReconciled(now time.Time) bool {
	return r.Roster.Snapshot() == r.snapshot && now.Sub(r.reconciledAt) < reconcileEvery
}

// wholeAgenda reads all that is due. If the schedule may lack an upstream, as when the store has been emptied, it reconciles the schedule first.
func (r *schedulerRun) wholeAgenda(ctx context.Context, gap time.Duration) (state.Agenda, error) {
	if err := r.Roster.Sync(ctx); err != nil {
		return state.Agenda{}, err
	}
	now, snapshot := r.Now(), r.Roster.Snapshot()
	r.heartbeatAt = now
	if r.isReconciled(now) {
		if agenda, err := r.Store.Agenda(ctx, now, now.Add(gap)); err != nil || !agenda.First {
			return agenda, err
		}
	}
	if err := r.reconcile(ctx, snapshot, now); err != nil {
		return state.Agenda{}, err
	}
	return r.Store.Agenda(ctx, now, now.Add(gap))
}

// reconcile writes into the schedule when each upstream is due, going by its status.
func (r *schedulerRun) reconcile(ctx context.Context, snapshot *registry.Snapshot, now time.Time) error {
	r.snapshot = nil
	all, err := r.readStates(ctx, snapshot)
	if err != nil {
		return err
	}
	due := map[breaker.Key]time.Time{}
	for i, s := range all {
		if at, planned := s.nextDue(now); planned {
			due[snapshot.All[i].Key] = latest(latest(at, s.LeaseUntil), now)
		}
	}
	if err := r.Store.Schedule(ctx, due); err != nil {
		return err
	}
	r.snapshot, r.reconciledAt = snapshot, now
	return nil
}

func (s *Scheduler) readStates(ctx context.Context, snapshot *registry.Snapshot) ([]upstreamState, error) {
	statuses, err := s.Roster.Statuses(ctx, snapshot.All...)
	all := make([]upstreamState, len(statuses))
	for i, status := range statuses {
		all[i] = upstreamState{snapshot.All[i].Upstream, status}
	}
	return all, err
}

func (r *schedulerRun) runCheck(ctx context.Context, u *registry.Upstream) {
	contacted, err := (&check{Scheduler: r.Scheduler, u: u}).run(ctx)
	e := upstream.AsError(err)
	if e == nil && err != nil {
		r.recordError(err)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.finished) == 0 {
		r.finished <- struct{}{}
	}
	if !contacted || e != nil && e.CausedByGateway() {
		return
	}
	r.work.Checked++
	if e != nil {
		r.work.Failed++
	}
}

// start runs a job unless it is running already.
func (r *schedulerRun) start(key breaker.Key, job func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.busy[key] {
		return
	}
	r.busy[key] = true
	r.jobs.Go(func() {
		job()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.busy, key)
	})
}

// wait returns when work becomes due, or when a check has ended and may have scheduled more.
func (r *schedulerRun) wait(ctx context.Context, next time.Time) {
	const shortest = 50 * time.Millisecond
	wait := pollEvery
	if !next.IsZero() {
		wait = min(wait, next.Sub(r.Now()))
	}
	select {
	case <-time.After(wait - shortest):
	case <-r.finished:
	case <-ctx.Done():
	}
	_ = clock.Sleep(ctx, shortest) // Pass checks ctx itself
}

// recordError keeps err for Pass to return. Losing a race for a lease is not an error, and the store logs its own errors.
func (r *schedulerRun) recordError(err error) {
	if err == nil || errors.Is(err, state.ErrOvertaken) {
		return
	}
	if !errors.Is(err, fleet.ErrStoreUnavailable) {
		r.Log.Error("the scheduler failed unexpectedly", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
}
