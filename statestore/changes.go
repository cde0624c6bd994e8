package statestore

import (
	"cmp"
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
	var changes state.Changes
	var failure error
	if wakeUps {
		b.add(command(func(r reply, err error) { changes.WakeUps, failure = r.fields(), err }, "ZRANGE", b.store.keys.wakeUps(), "0", "-1", "WITHSCORES"))
	}
	b.add(command(func(r reply, err error) {
		changes.Event = r.first()
		done(changes, cmp.Or(err, failure))
	}, "XREVRANGE", b.store.keys.events(), "+", "-", "COUNT", "1"))
}
