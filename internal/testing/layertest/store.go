package layertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Store is the shared store in memory. It keeps as much of each contract as the request path
// relies on. Package statestore tests the real store, with its races and repeated writes.
type Store struct {
	oauth.Store // nil, since no upstream here uses OAuth

	mu          sync.Mutex
	trips       int
	unavailable bool
	lostReplies int

	upstreams map[breaker.Key]*storedUpstream
	sessions  map[session.ID]*storedSession
	mailboxes map[string]*storedMailbox
	spent     map[session.Caller][]time.Time
	wakeUps   map[string]string
	kept      map[string]keptGroup
	events    int
}

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{
		upstreams: map[breaker.Key]*storedUpstream{}, sessions: map[session.ID]*storedSession{}, mailboxes: map[string]*storedMailbox{},
		spent: map[session.Caller][]time.Time{}, wakeUps: map[string]string{}, kept: map[string]keptGroup{},
	}
}

// Stop has every round trip fail with fleet.ErrStoreUnavailable.
func (s *Store) Stop() { s.locked(func() { s.unavailable = true }) }

// Start undoes Stop.
func (s *Store) Start() { s.locked(func() { s.unavailable = false }) }

// LoseReplies has the next round trips take effect, and then fail as if they had timed out.
func (s *Store) LoseReplies(count int) { s.locked(func() { s.lostReplies = count }) }

// RoundTrips returns how many round trips are made, or attempted, while f runs.
func (s *Store) RoundTrips(f func()) (count int) {
	s.locked(func() { count = -s.trips })
	f()
	s.locked(func() { count += s.trips })
	return count
}

// Sessions returns how many sessions are stored, derived ones included.
func (s *Store) Sessions() (count int) {
	s.locked(func() { count = len(s.sessions) })
	return count
}

// Mailboxes returns how many mailboxes are stored.
func (s *Store) Mailboxes() (count int) {
	s.locked(func() { count = len(s.mailboxes) })
	return count
}

func (s *Store) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *Store) roundTrip(step func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trips++
	if s.unavailable {
		return fleet.ErrStoreUnavailable
	}
	maps.DeleteFunc(s.sessions, func(_ session.ID, stored *storedSession) bool { return expired(stored.expires) })
	maps.DeleteFunc(s.mailboxes, func(_ string, box *storedMailbox) bool { return expired(box.expires) })
	err := step()
	if s.lostReplies > 0 {
		s.lostReplies--
		return fleet.ErrStoreUnavailable
	}
	return err
}

// query is roundTrip for a step that has a result.
func query[T any](s *Store, step func() (T, error)) (T, error) {
	var result, zero T
	err := s.roundTrip(func() (err error) {
		result, err = step()
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

func expired(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// expiry returns the zero time for a lifetime without end.
func expiry(lifetime time.Duration) time.Time {
	if lifetime == 0 {
		return time.Time{}
	}
	return time.Now().Add(lifetime)
}

type storedUpstream struct {
	state.Status
	listed   *catalogue.Catalogue
	approval catalogue.Approval
}

func (s *Store) upstream(key breaker.Key) *storedUpstream {
	if s.upstreams[key] == nil {
		s.upstreams[key] = &storedUpstream{Status: state.Status{Circuit: breaker.Circuit{State: breaker.Closed}}, listed: new(catalogue.Catalogue)}
	}
	return s.upstreams[key]
}

// LoadCatalogue implements catalogue.Store.
func (s *Store) LoadCatalogue(_ context.Context, key breaker.Key) (*catalogue.Catalogue, error) {
	return query(s, func() (*catalogue.Catalogue, error) { return s.upstream(key).listed, nil })
}

// LoadApproval implements catalogue.Store.
func (s *Store) LoadApproval(_ context.Context, key breaker.Key) (catalogue.Approval, error) {
	return query(s, func() (catalogue.Approval, error) { return s.upstream(key).approval, nil })
}

// RecordTraffic implements state.Store.
func (s *Store) RecordTraffic(_ context.Context, key breaker.Key, traffic state.Traffic) error {
	return s.roundTrip(func() error {
		s.upstream(key).add(traffic)
		return nil
	})
}

func (u *storedUpstream) add(traffic state.Traffic) {
	u.Calls.Calls += traffic.Calls
	u.Calls.Failed += traffic.Failed
	if traffic.Error != nil {
		u.LastError = *traffic.Error
	}
	u.ClientSession, u.OneSession = cmp.Or(traffic.ClientSession, u.ClientSession), u.OneSession || traffic.OneSession
	if traffic.Crowded {
		u.CrowdedAt = traffic.At
	}
	if traffic.LosingSessions {
		u.LosingSessionsAt = traffic.At
	}
	if traffic.SessionReset {
		u.SessionResets++
	}
	if traffic.Wake {
		u.Wakes++
	}
	if traffic.Relist {
		u.RelistAt = traffic.At
	}
}

func (s *Store) onCircuit(key breaker.Key, edit func(*breaker.Circuit)) (breaker.Circuit, error) {
	return query(s, func() (breaker.Circuit, error) {
		c := &s.upstream(key).Circuit
		edit(c)
		return *c, nil
	})
}

// RecordSuccess implements breaker.Store.
func (s *Store) RecordSuccess(_ context.Context, key breaker.Key, _ int64, at time.Time) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) {
		c.Failures, c.Doubted, c.LastSuccess = 0, false, at
		if c.State == breaker.HalfOpen {
			c.State, c.Generation, c.Openings = breaker.Closed, c.Generation+1, 0
		}
	})
}

// RecordFailure implements breaker.Store.
func (s *Store) RecordFailure(_ context.Context, key breaker.Key, f breaker.Failure) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) {
		c.Failures, c.LastFailure = c.Failures+1, f.At
		if c.State == breaker.HalfOpen || c.Failures == f.Threshold {
			c.State, c.Generation, c.Openings, c.RetryAt = breaker.Open, c.Generation+1, c.Openings+1, f.RetryAt
		}
	})
}

// ClaimTrial implements breaker.Store.
func (s *Store) ClaimTrial(_ context.Context, key breaker.Key, _ string, now, until time.Time) (breaker.Circuit, bool, error) {
	granted := false
	c, err := s.onCircuit(key, func(c *breaker.Circuit) {
		granted = c.State != breaker.Closed && !now.Before(c.RetryAt)
		if granted {
			c.State, c.Generation, c.RetryAt = breaker.HalfOpen, c.Generation+1, until
		}
	})
	return c, granted, err
}

// RenewTrial implements breaker.Store.
func (s *Store) RenewTrial(_ context.Context, key breaker.Key, _ string, until time.Time) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) { c.RetryAt = until })
}

// ReleaseTrial implements breaker.Store.
func (s *Store) ReleaseTrial(ctx context.Context, key breaker.Key, call string) (breaker.Circuit, error) {
	return s.RenewTrial(ctx, key, call, time.Now())
}

// PauseCalls implements breaker.Store.
func (s *Store) PauseCalls(_ context.Context, key breaker.Key, until time.Time) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) { c.PausedUntil = until })
}

type storedSession struct {
	session.Record
	ref     session.Ref
	expires time.Time
	lease   session.Lease
}

func (s *Store) editSession(ref session.Ref, edit func(*storedSession)) (session.Record, error) {
	stored := s.sessions[ref.ID]
	if stored == nil || stored.ref != ref {
		return session.Record{}, session.ErrUnknown
	}
	edit(stored)
	return stored.Record, nil
}

func (s *Store) onSession(ref session.Ref, edit func(*storedSession)) (session.Record, error) {
	return query(s, func() (session.Record, error) { return s.editSession(ref, edit) })
}

func (s *Store) useSession(use session.Use) (session.Record, error) {
	return s.editSession(use.Ref, func(stored *storedSession) { stored.expires = expiry(use.TTL) })
}

// CreateSession implements session.Store.
func (s *Store) CreateSession(_ context.Context, first session.Use, record session.Record, _ int) error {
	return s.roundTrip(func() error {
		if s.sessions[first.ID] == nil {
			s.sessions[first.ID] = &storedSession{Record: record, ref: first.Ref, expires: expiry(first.TTL)}
		}
		return nil
	})
}

// UseSession implements session.Store.
func (s *Store) UseSession(_ context.Context, use session.Use) (session.Record, error) {
	return query(s, func() (session.Record, error) { return s.useSession(use) })
}

// EndSession implements session.Store.
func (s *Store) EndSession(_ context.Context, ref session.Ref) error {
	return s.roundTrip(func() error {
		delete(s.sessions, ref.ID)
		return nil
	})
}

// SaveNotes implements session.Store.
func (s *Store) SaveNotes(_ context.Context, ref session.Ref, changes session.Notes) (session.Record, error) {
	return s.onSession(ref, func(stored *storedSession) {
		notes := session.Notes{} // the records that were handed out share the old map
		maps.Copy(notes, stored.Notes)
		maps.Copy(notes, changes)
		maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
		stored.Notes, stored.Revision = notes, rand.Text()
	})
}

// ClaimHeal implements session.Store.
func (s *Store) ClaimHeal(_ context.Context, ref session.Ref, lease session.Lease, now time.Time) (session.Record, bool, error) {
	granted := false
	record, err := s.onSession(ref, func(stored *storedSession) {
		free := stored.lease.Holder == lease.Holder || !now.Before(stored.lease.Until)
		granted = free && stored.Upstream.Generation == lease.Failed
		if granted {
			stored.lease = lease
		}
	})
	return record, granted, err
}

// ReplaceLink implements session.Store.
func (s *Store) ReplaceLink(_ context.Context, ref session.Ref, failed session.Generation, replacement session.UpstreamSession) (session.Record, error) {
	return s.onSession(ref, func(stored *storedSession) {
		if stored.Upstream.Generation == failed {
			stored.Upstream, stored.Revision, stored.lease = replacement, rand.Text(), session.Lease{}
		}
	})
}

type storedMailbox struct {
	slots   mailbox.Slots
	expires time.Time
}

// PutMail implements mailbox.Store.
func (s *Store) PutMail(_ context.Context, id string, lifetime time.Duration, slots mailbox.Slots) error {
	return s.roundTrip(func() (err error) {
		if lifetime > 0 && s.mailboxes[id] == nil {
			s.mailboxes[id] = &storedMailbox{mailbox.Slots{}, expiry(lifetime)}
		}
		box := s.mailboxes[id]
		if box == nil {
			return mailbox.ErrClosed
		}
		for name, text := range slots {
			if old, full := box.slots[name]; full && old != text && !strings.HasPrefix(name, "~") {
				err = mailbox.ErrTaken
			} else {
				box.slots[name] = text
			}
		}
		return err
	})
}

// ReadMail implements mailbox.Store.
func (s *Store) ReadMail(_ context.Context, id string, names []string) (mailbox.Slots, error) {
	return query(s, func() (mailbox.Slots, error) {
		found, box := mailbox.Slots{}, s.mailboxes[id]
		for _, name := range names {
			if box != nil && box.slots[name] != "" {
				found[name] = box.slots[name]
			}
		}
		return found, nil
	})
}

// DropMail implements mailbox.Store.
func (s *Store) DropMail(_ context.Context, id string) error {
	return s.roundTrip(func() error {
		delete(s.mailboxes, id)
		return nil
	})
}

// Nudge implements changefeed.Store.
func (s *Store) Nudge(_ context.Context, topic string, _ time.Time) error {
	return s.roundTrip(func() error {
		s.wakeUps[topic] = rand.Text()
		return nil
	})
}

// Reads returns an empty batch.
func (s *Store) Reads() registry.Reads { return &batch{store: s} }

// batch implements registry.Reads. The steps run with the store's lock held, and the replies without.
type batch struct {
	store   *Store
	steps   []func()
	replies []func(roundTrip error)
}

func add[T any](b *batch, step func() (T, error), done func(T, error)) {
	var result, zero T
	var err error
	b.steps = append(b.steps, func() { result, err = step() })
	b.replies = append(b.replies, func(roundTrip error) {
		if roundTrip != nil {
			result, err = zero, roundTrip
		}
		done(result, err)
	})
}

func (b *batch) Send(context.Context) {
	if len(b.steps) == 0 {
		return
	}
	err := b.store.roundTrip(func() error {
		for _, step := range b.steps {
			step()
		}
		return nil
	})
	for _, reply := range b.replies {
		reply(err)
	}
}

func (b *batch) ReadCircuit(key breaker.Key, _ time.Time, done func(breaker.Circuit, error)) {
	add(b, func() (breaker.Circuit, error) { return b.store.upstream(key).Circuit, nil }, done)
}

func (b *batch) ReadStatuses(keys []breaker.Key, _ time.Time, done func([]state.Status, error)) {
	add(b, func() (statuses []state.Status, _ error) {
		for _, key := range keys {
			statuses = append(statuses, b.store.upstream(key).Status)
		}
		return statuses, nil
	}, done)
}

func (b *batch) AddTraffic(key breaker.Key, traffic state.Traffic) {
	b.steps = append(b.steps, func() { b.store.upstream(key).add(traffic) })
}

func (b *batch) ReadSession(use session.Use, done func(session.Record, error)) {
	add(b, func() (session.Record, error) { return b.store.useSession(use) }, done)
}

// Spend allows rate.Calls in any period of rate.Per.
func (b *batch) Spend(caller session.Caller, rate config.Rate, now time.Time, done func(time.Duration, error)) {
	add(b, func() (wait time.Duration, _ error) {
		spent := b.store.spent[caller]
		if len(spent) >= rate.Calls {
			wait = max(spent[len(spent)-rate.Calls].Add(rate.Per).Sub(now), 0)
		}
		if wait == 0 {
			b.store.spent[caller] = append(spent, now)
		}
		return wait, nil
	}, done)
}

func (b *batch) ReadDefinitions(_ string, done func(state.Definitions, error)) {
	add(b, func() (state.Definitions, error) { return state.Definitions{}, nil }, done)
}

func (b *batch) ReadNews(wakeUps bool, done func(state.Changes, error)) {
	add(b, func() (state.Changes, error) {
		changes := state.Changes{Event: strconv.Itoa(b.store.events)}
		if wakeUps {
			changes.WakeUps = maps.Clone(b.store.wakeUps)
		}
		return changes, nil
	}, done)
}

func (b *batch) ReadPulse(done func(state.Heartbeat, error)) {
	add(b, func() (state.Heartbeat, error) { return state.Heartbeat{}, nil }, done)
}
