package layertest

import (
	"context"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/outage"
)

// outages implements outage.Store.
type outages struct{ *Store }

func (s outages) Begin(_ context.Context, key breaker.Key, found outage.Detection) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) {
		if found.LastSuccess.After(c.LastSuccess) {
			c.LastSuccess = found.LastSuccess
		}
		if c.State == breaker.Closed && outage.Of(*c).Since.IsZero() && !found.Began.Before(c.BackAt) {
			c.GoneSince, c.HoldUntil, c.Failures = found.At, found.HoldUntil, 0
		}
	})
}

func (s outages) End(_ context.Context, key breaker.Key, probeBegan, now time.Time) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) {
		if !c.GoneSince.IsZero() && !probeBegan.Before(c.GoneSince) {
			c.GoneSince, c.HoldUntil, c.BackAt = time.Time{}, time.Time{}, now
		}
	})
}

func (s outages) GiveUp(_ context.Context, key breaker.Key, now, retryAt time.Time) (breaker.Circuit, error) {
	return s.onCircuit(key, func(c *breaker.Circuit) {
		if o := outage.Of(*c); c.State == breaker.Closed && !o.Since.IsZero() && !o.Holding(now) {
			c.State, c.Generation, c.Openings, c.RetryAt = breaker.Open, c.Generation+1, c.Openings+1, retryAt
		}
	})
}
