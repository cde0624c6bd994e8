package layertest

import (
	"context"
	"maps"
	"strconv"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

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

// ReadRevocations finds none.
func (b *batch) ReadRevocations(_ time.Time, done func(revocation.Entries, error)) {
	add(b, func() (revocation.Entries, error) { return nil, nil }, done)
}

// ReadCallerRecord finds none.
func (b *batch) ReadCallerRecord(_ callerdata.Ref, done func(string, error)) {
	add(b, func() (string, error) { return "", nil }, done)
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

// ReadToolSets finds none.
func (b *batch) ReadToolSets(_ string, done func(state.Definitions, error)) {
	add(b, func() (state.Definitions, error) { return state.Definitions{}, nil }, done)
}
