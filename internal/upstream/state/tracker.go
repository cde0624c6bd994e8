package state

import (
	"context"
	"fmt"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream"
)

// Traffic is what an instance reports about an upstream's calls.
type Traffic struct {
	At time.Time
	Tally
	// LastSuccess is the instance's latest successful call, or zero.
	LastSuccess time.Time
	// Error is added to the upstream's recent errors, if it is not nil.
	Error *Event
	// Wake asks for a check, and Relist for a check that lists the upstream.
	Wake, Relist bool
	// Unless they are zero, these set Status.ClientSession, OneSession, CrowdedAt and LosingSessionsAt.
	ClientSession                       upstream.Session
	OneSession, Crowded, LosingSessions bool
	// SessionReset adds one to Status.SessionResets.
	SessionReset bool
}

// Store takes the reports of calls.
type Store interface {
	// RecordTraffic counts once, even if it is sent twice.
	RecordTraffic(ctx context.Context, key breaker.Key, traffic Traffic) error
}

// Reader reads statuses as part of a round trip that it shares with other reads.
type Reader interface {
	// ReadStatuses calls done, with a status for each key, when the round trip has been made.
	ReadStatuses(keys []breaker.Key, now time.Time, done func([]Status, error))
	// AddTraffic is Store.RecordTraffic.
	AddTraffic(key breaker.Key, traffic Traffic)
}

// Tracker is one instance's view of one upstream's status, and its count of the
// calls that it has not yet reported to the store.
type Tracker struct {
	key   breaker.Key
	store Store
	now   func() time.Time

	// OnListingChange is called when the cached status has changed in a way that may change what clients list.
	OnListingChange func()

	failures fleet.Merger[failures]
	problems fleet.Merger[Event]

	mu         sync.Mutex
	status     *Status
	fresh      fleet.Freshness
	unreported Tally
	relisted   time.Time
	// opened is the latest session of a client, if the store has yet to hear of it.
	opened          upstream.Session
	unreportedSince time.Time // when the first of the unreported calls ended
	flushedAt       time.Time
}

// NewTracker returns a tracker that knows nothing until its first Refresh.
func NewTracker(key breaker.Key, store Store, now func() time.Time) *Tracker {
	return &Tracker{key: key, store: store, now: now}
}

// Refresh adds a read to r, unless the last read is still fresh.
func (t *Tracker) Refresh(r Reader) {
	began := t.now()
	t.mu.Lock()
	due := t.fresh.Begin(began, false)
	t.mu.Unlock()
	if !due {
		return
	}
	r.ReadStatuses([]breaker.Key{t.key}, began, func(read []Status, err error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.fresh.End(began, err) {
			t.replace(&read[0])
		}
	})
}

// Learn caches a status that was read elsewhere, in a round trip that began at the given time.
func (t *Tracker) Learn(status Status, began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fresh.Begin(began, true)
	if t.fresh.End(began, nil) {
		t.replace(&status)
	}
}

// replace must be called with the lock held.
func (t *Tracker) replace(next *Status) {
	changed := t.status == nil || !t.status.listsLike(next)
	t.status = next
	if changed && t.OnListingChange != nil {
		t.OnListingChange()
	}
}

// listsLike reports whether two statuses agree on all that decides what clients list.
func (s *Status) listsLike(other *Status) bool {
	sameAdmin := s.Admin.Revision == other.Admin.Revision && s.Admin.State == other.Admin.State
	return sameAdmin && s.Catalogue.Revision == other.Catalogue.Revision && s.Approved == other.Approved
}

// LearnToken caches a token that has just been read or written. It does nothing while the status is unknown.
func (t *Tracker) LearnToken(token Token) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status != nil && token.Serial >= t.status.Token.Serial { // replies can overtake each other
		status := *t.status
		status.Token, t.status = token, &status
		t.fresh.IgnorePendingReads(t.now())
	}
}

// Status returns what was last read, or nil if nothing has been. It must not be modified.
func (t *Tracker) Status() *Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status
}

// StoredToken returns the token in Status, or nil if there is no status. It must not be modified.
func (t *Tracker) StoredToken() *Token {
	if status := t.Status(); status != nil {
		return &status.Token
	}
	return nil
}

// Answered counts a call that the upstream answered.
func (t *Tracker) Answered() { t.count(0) }

// Unanswered counts a call that has failed along with many others, whose error has been recorded once for all.
func (t *Tracker) Unanswered() { t.count(1) }

func (t *Tracker) count(failed int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unreported.Calls++
	t.unreported.Failed += failed
	if t.unreported.Calls == 1 {
		t.unreportedSince = t.now()
	}
}

// failures are calls that have failed together.
type failures struct {
	Tally
	latest Event
	wake   bool
}

// Failed records a call's error at once. failed is false if the caller is to blame, and wake asks for a check.
// If several calls fail together, all are counted, and only the last error is recorded.
func (t *Tracker) Failed(ctx context.Context, problem Event, failed, wake bool) {
	// If this fails, the error is still in the log.
	_ = t.failures.Write(func(all *failures) {
		all.Calls++
		if failed {
			all.Failed++
		}
		all.latest, all.wake = problem, all.wake || wake
	}, func(all failures) error {
		if all.Calls > 1 {
			all.latest.Message += fmt.Sprintf(" It is one of %d calls that failed together.", all.Calls)
		}
		traffic := t.take()
		traffic.Calls, traffic.Failed = traffic.Calls+all.Calls, traffic.Failed+all.Failed
		traffic.At, traffic.Error, traffic.Wake = t.now(), &all.latest, all.wake
		return t.store.RecordTraffic(ctx, t.key, traffic)
	})
}

// RelistGap is the time within which reports of changed listings count as one, since a change is reported on many streams at once.
const RelistGap = 100 * time.Millisecond

// ListChanged asks for the upstream to be listed again.
func (t *Tracker) ListChanged(ctx context.Context) {
	now := t.now()
	t.mu.Lock()
	due := now.Sub(t.relisted) >= RelistGap
	if due {
		t.relisted = now
	}
	t.mu.Unlock()
	if due {
		_ = t.store.RecordTraffic(ctx, t.key, Traffic{At: now, Wake: true, Relist: true}) // if this fails, the next sync finds the change
	}
}

// Opened notes a session that has been opened for a client. It is reported along with the calls.
func (t *Tracker) Opened(session upstream.Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.opened = session
}

// ClientSession returns the latest session of a client that this instance knows of, or zero.
func (t *Tracker) ClientSession() upstream.Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.opened == (upstream.Session{}) && t.status != nil {
		return t.status.ClientSession
	}
	return t.opened
}

// AllowsOneSession records that the upstream cannot have sessions with a client and with the checks at once. opened is the client's, or zero.
func (t *Tracker) AllowsOneSession(ctx context.Context, opened upstream.Session) {
	t.report(ctx, Traffic{OneSession: true, ClientSession: opened})
}

// ReportOpened is Opened for a session that the very next check has to know of.
func (t *Tracker) ReportOpened(ctx context.Context, session upstream.Session) {
	t.mu.Lock()
	t.opened = upstream.Session{}
	if t.status != nil {
		status := *t.status
		status.ClientSession, t.status = session, &status
	}
	t.mu.Unlock()
	t.report(ctx, Traffic{ClientSession: session})
}

// Crowded records that a client was refused a session while the upstream had another.
func (t *Tracker) Crowded(ctx context.Context) { t.report(ctx, Traffic{Crowded: true}) }

// SessionReset records that a session has been replaced, and has lost what the upstream kept in it.
func (t *Tracker) SessionReset(ctx context.Context) { t.report(ctx, Traffic{SessionReset: true}) }

// LosingSessions records that the upstream loses a session as often as it is replaced.
func (t *Tracker) LosingSessions(ctx context.Context) { t.report(ctx, Traffic{LosingSessions: true}) }

// Problem records an error that is not the end of one call, and asks for a check.
func (t *Tracker) Problem(ctx context.Context, problem Event) {
	_ = t.problems.Write(func(latest *Event) { *latest = problem }, func(latest Event) error { // if this fails, the next such error is recorded
		return t.store.RecordTraffic(ctx, t.key, Traffic{At: t.now(), Error: &latest, Wake: true})
	})
}

func (t *Tracker) report(ctx context.Context, traffic Traffic) {
	traffic.At = t.now()
	_ = t.store.RecordTraffic(ctx, t.key, traffic) // if this fails, the next such event is recorded
}

// flushEvery is the least time between an instance's reports of calls, unless they are asked for. Hosted Redis bills each.
const flushEvery = 5 * time.Second

// Flush adds the unreported calls to r if the oldest has waited that long. With zero it adds them in any case. It reports whether it added any.
func (t *Tracker) Flush(r Reader, waited time.Duration, circuit *breaker.Breaker) bool {
	if waited > 0 && !t.flushIsDue(waited) {
		return false
	}
	traffic := t.take()
	if traffic == (Traffic{}) {
		return false
	}
	traffic.At, traffic.LastSuccess = t.now(), circuit.Seen().LastSuccess
	r.AddTraffic(t.key, traffic)
	return true
}

func (t *Tracker) flushIsDue(waited time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unreported.Calls == 0 {
		return false
	}
	now := t.now()
	checksNeedIt := t.opened != upstream.Session{}
	due := now.Sub(t.unreportedSince) >= waited && (now.Sub(t.flushedAt) >= flushEvery || checksNeedIt)
	if due {
		t.flushedAt = now
	}
	return due
}

func (t *Tracker) take() (traffic Traffic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	traffic.Tally, t.unreported = t.unreported, Tally{}
	traffic.ClientSession, t.opened = t.opened, upstream.Session{}
	return traffic
}
