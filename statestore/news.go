package statestore

import (
	"context"
	"time"

	"example.com/breakwater/internal/upstream/state"
)

var (
	nudge    = script("news/nudge")
	readNews = script("news/read")
)

// Nudge implements changefeed.Store.
func (s *Store) Nudge(ctx context.Context, topic string, now time.Time) error {
	_, err := s.run(ctx, nudge, []string{s.keys.nudges()}, topic, micros(now), micros(now.Add(-nudgeLifetime)), millis(nudgeLifetime))
	return err
}

// ReadNews reads the id of the latest event, and the recent nudges if they are wanted.
func (b *Batch) ReadNews(nudges bool, done func(state.News, error)) {
	keys := []string{b.store.keys.events()}
	if nudges {
		keys = append(keys, b.store.keys.nudges())
	}
	b.add(step{script: readNews, keys: keys, done: func(r reply, err error) {
		news := state.News{Event: r.fields()[":event"], Nudges: r.fields()}
		delete(news.Nudges, ":event")
		done(news, err)
	}})
}
