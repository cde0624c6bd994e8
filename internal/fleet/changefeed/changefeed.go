// Package changefeed tells an instance about changes made on other instances: to any
// upstream's status or catalogue, or to a session that has an open stream here.
package changefeed

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// rereadEvery bounds how long a change goes unseen if it has raised no event, as with an eviction.
const rereadEvery = 10 * time.Second

// Store passes wake-ups between instances.
type Store interface {
	// Nudge records a wake-up for a topic.
	Nudge(ctx context.Context, topic string, now time.Time) error
}

// Feed reads all statuses again whenever there has been an event. It polls the store only while it has subscribers.
type Feed struct {
	Store    Store
	Registry *registry.Registry

	reading    sync.Mutex
	readAt     time.Time
	statusesAt time.Time
	seen       revision

	mu          sync.Mutex
	subscribers map[*subscriber]bool
	stopPolling func()
}

// revision changes whenever any upstream's listings may have.
type revision struct {
	event     string
	upstreams *registry.Snapshot
}

// Refresh brings every upstream's status up to date, unless that was done within fleet.CacheTTL.
// While the store is unavailable, the statuses stay as they are.
func (f *Feed) Refresh(ctx context.Context) { f.readUnlessNewer(ctx, fleet.CacheTTL) }

// Reload is Refresh for a caller that has to see every change made before this call.
func (f *Feed) Reload(ctx context.Context) { f.readUnlessNewer(ctx, 0) }

func (f *Feed) readUnlessNewer(ctx context.Context, maxAge time.Duration) {
	asked := f.Registry.Now()
	f.reading.Lock()
	defer f.reading.Unlock()
	if asked.Sub(f.readAt) < maxAge {
		return
	}
	reads := f.Registry.Reads()
	f.readAt = f.Registry.Now()
	f.Registry.Reread(reads)
	var event string
	var err error
	reads.ReadNews(false, func(c state.Changes, e error) { event, err = c.Event, e })
	reads.Send(ctx)
	if err != nil {
		return
	}
	overdue := f.readAt.Sub(f.statusesAt) > rereadEvery
	if overdue || f.hasChanged(event) {
		f.readStatuses(ctx, event)
	}
}

// poll returns the recent wake-ups, and the revision whose statuses have been read. It runs all
// the time, so it reads the added upstreams only after an event. Each change to them is an event.
func (f *Feed) poll(ctx context.Context) (wakeUps map[string]string, seen revision) {
	f.reading.Lock()
	defer f.reading.Unlock()
	reads := f.Registry.Reads()
	f.readAt = f.Registry.Now()
	var changes state.Changes
	var err error
	reads.ReadNews(true, func(c state.Changes, e error) { changes, err = c, e })
	reads.Send(ctx)
	if err == nil && changes.Event != f.seen.event {
		err = f.Registry.Sync(ctx)
	}
	if err == nil && f.hasChanged(changes.Event) {
		f.readStatuses(ctx, changes.Event)
	}
	return changes.WakeUps, f.seen
}

// hasChanged takes the id of the latest event. f.reading must be held.
func (f *Feed) hasChanged(event string) bool {
	return f.seen != revision{event, f.Registry.Snapshot()}
}

// readStatuses reads all statuses, and after a new event the tool sets too. If a read
// fails, f.seen stays as it is, so that the next call tries again. f.reading must be held.
func (f *Feed) readStatuses(ctx context.Context, event string) {
	if event != f.seen.event {
		if err := f.Registry.Sets.SyncIfAny(ctx); err != nil {
			return
		}
	}
	current := revision{event, f.Registry.Snapshot()}
	if _, err := f.Registry.Statuses(ctx, current.upstreams.All...); err == nil {
		f.seen, f.statusesAt = current, f.readAt
	}
}

// Wake wakes the subscribers of a topic on every instance.
func (f *Feed) Wake(ctx context.Context, topic string) {
	_ = f.Store.Nudge(ctx, topic, f.Registry.Now()) // if this fails, subscribers on other instances find the change when they next recheck
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers {
		if s.topic == topic { // subscribers on this instance need not wait for the next poll
			s.notify(true)
		}
	}
}

type subscriber struct {
	topic         string
	onChange      func(woken bool)
	queued, woken atomic.Bool

	mu      sync.Mutex
	stopped bool
}

// Subscribe has onChange called, one call at a time, after any event and after a
// wake-up for the topic. stop waits for a call in progress.
func (f *Feed) Subscribe(topic string, onChange func(woken bool)) (stop func()) {
	s := &subscriber{topic: topic, onChange: onChange}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.subscribers) == 0 {
		f.subscribers, f.stopPolling = map[*subscriber]bool{}, clock.Every(fleet.CacheTTL, f.poller())
	}
	f.subscribers[s] = true
	return func() {
		f.mu.Lock()
		delete(f.subscribers, s)
		last, stopPolling := len(f.subscribers) == 0, f.stopPolling
		f.mu.Unlock()
		if last {
			stopPolling()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stopped = true
	}
}

// poller returns the function that polls once, and notifies the subscribers of what is new since its last call.
func (f *Feed) poller() func() {
	var announced revision
	var delivered map[string]string
	return func() {
		wakeUps, current := f.poll(context.Background())
		if current == announced && maps.Equal(wakeUps, delivered) {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		for s := range f.subscribers {
			woken := wakeUps[s.topic] != "" && wakeUps[s.topic] != delivered[s.topic]
			if woken || current != announced {
				s.notify(woken)
			}
		}
		announced, delivered = current, wakeUps
	}
}

func (s *subscriber) notify(woken bool) {
	if woken {
		s.woken.Store(true)
	}
	if !s.queued.Swap(true) {
		go s.run()
	}
}

func (s *subscriber) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued.Store(false)
	if !s.stopped {
		s.onChange(s.woken.Swap(false))
	}
}
