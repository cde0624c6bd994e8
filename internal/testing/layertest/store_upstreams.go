package layertest

import (
	"cmp"
	"context"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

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
