package statestore

import (
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/operator/traffic"
)

// AddMinute implements traffic.Writer.
func (b *Batch) AddMinute(m traffic.Minute) {
	args := named{millis((traffic.Window + 5) * time.Minute)}.add(m.Errors > 0, "errors", decimal(m.Errors))
	for i, n := range m.Calls {
		args = args.add(n > 0, decimal(i), decimal(n))
	}
	b.add(step{script: "traffic/add", keys: []string{b.store.keys.minute(m.Start), b.store.keys.minuteReceipt(rand.Text())}, args: args})
}

// Minutes returns the counts of the window that ends with now, the oldest first.
func (s *Store) Minutes(ctx context.Context, now time.Time) (minutes []traffic.Minute, err error) {
	minutes = make([]traffic.Minute, traffic.Window)
	keys := make([]string, len(minutes))
	for i := range minutes {
		minutes[i].Start = now.Truncate(time.Minute).Add(time.Duration(i+1-len(minutes)) * time.Minute)
		keys[i] = s.keys.minute(minutes[i].Start)
	}
	r, err := s.query(ctx, "traffic/read", keys)
	for i, f := range r.records() {
		minutes[i].Errors = f.int("errors")
		for bucket := range minutes[i].Calls {
			minutes[i].Calls[bucket] = f.int(decimal(bucket))
		}
	}
	return minutes, err
}
