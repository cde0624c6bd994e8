package statestore

import (
	"context"
	"time"

	"example.com/breakwater/internal/upstream/state"
)

// Nudge implements changefeed.Store. It adds a wake-up for a topic to the change feed.
func (s *Store) Nudge(ctx context.Context, topic string, now time.Time) error {
	_, err := s.run(ctx, "changes/wake_up", []string{s.keys.wakeUps()}, topic, micros(now), micros(now.Add(-wakeUpLifetime)), millis(wakeUpLifetime))
	return err
}

// ReadNews reads the change feed: the id of the latest event and, if asked for, the recent wake-ups.
func (b *Batch) ReadNews(wakeUps bool, done func(state.Changes, error)) {
	keys := []string{b.store.keys.events()}
	if wakeUps {
		keys = append(keys, b.store.keys.wakeUps())
	}
	b.add(step{script: "changes/read", keys: keys, done: func(r reply, err error) {
		news := state.Changes{Event: r.fields()[":event"], WakeUps: r.fields()}
		delete(news.WakeUps, ":event")
		done(news, err)
	}})
}
