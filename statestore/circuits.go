package statestore

import (
	"cmp"
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/breakwater/breaker"
)

var (
	readCircuit   = script("circuit/read")
	recordSuccess = script("circuit/record_success")
	recordFailure = script("circuit/record_failure")
	claimTrial    = script("circuit/claim_trial")
	renewTrial    = script("circuit/renew_trial")
	releaseTrial  = script("circuit/release_trial")
	pauseCalls    = script("circuit/pause")
)

// ReadCircuit implements breaker.Reader.
func (b *Batch) ReadCircuit(key breaker.Key, lastSuccess time.Time, done func(breaker.Circuit, error)) {
	b.steps = append(b.steps, step{
		script: readCircuit,
		keys:   b.store.keys.circuit(key),
		args:   []string{millis(circuitLifetime), micros(lastSuccess)},
		done:   func(f fields, err error) { done(circuitOf(f, err)) },
	})
}

// RecordSuccess implements breaker.Store.
func (s *Store) RecordSuccess(ctx context.Context, key breaker.Key, generation int64, at time.Time) (breaker.Circuit, error) {
	return circuitOf(s.onCircuit(ctx, recordSuccess, key, decimal(generation), micros(at)))
}

// RecordFailure implements breaker.Store.
func (s *Store) RecordFailure(ctx context.Context, key breaker.Key, f breaker.Failure) (breaker.Circuit, error) {
	return circuitOf(s.onCircuit(ctx, recordFailure, key,
		f.Call, decimal(f.Generation), micros(f.At), micros(f.LastSuccess), decimal(f.Threshold), micros(f.RetryAt)))
}

// ClaimTrial implements breaker.Store.
func (s *Store) ClaimTrial(ctx context.Context, key breaker.Key, call string, now, until time.Time) (breaker.Circuit, bool, error) {
	f, err := s.onCircuit(ctx, claimTrial, key, call, micros(now), micros(until))
	c, err := circuitOf(f, err)
	return c, f["trial"] == call, err
}

// RenewTrial implements breaker.Store.
func (s *Store) RenewTrial(ctx context.Context, key breaker.Key, call string, until time.Time) (breaker.Circuit, error) {
	return circuitOf(s.onCircuit(ctx, renewTrial, key, call, micros(until)))
}

// ReleaseTrial implements breaker.Store.
func (s *Store) ReleaseTrial(ctx context.Context, key breaker.Key, call string) (breaker.Circuit, error) {
	return circuitOf(s.onCircuit(ctx, releaseTrial, key, call))
}

// PauseCalls implements breaker.Store.
func (s *Store) PauseCalls(ctx context.Context, key breaker.Key, until time.Time) (breaker.Circuit, error) {
	return circuitOf(s.onCircuit(ctx, pauseCalls, key, micros(until)))
}

func (s *Store) onCircuit(ctx context.Context, script *redis.Script, key breaker.Key, args ...string) (fields, error) {
	return s.run(ctx, script, s.keys.circuit(key), append([]string{millis(circuitLifetime)}, args...)...)
}

func circuitOf(f fields, err error) (breaker.Circuit, error) {
	if err != nil {
		return breaker.Circuit{}, err
	}
	return breaker.Circuit{
		State:       cmp.Or(breaker.State(f["state"]), breaker.Closed),
		Generation:  f.int("generation"),
		Failures:    int(f.int("failures")),
		Openings:    int(f.int("openings")),
		RetryAt:     f.time("retry_at"),
		PausedUntil: f.time("paused_until"),
		LastSuccess: f.time("last_success"),
		LastFailure: f.time("last_failure"),
	}, nil
}
