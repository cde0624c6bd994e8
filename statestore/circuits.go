package statestore

import (
	"cmp"
	"context"
	"time"

	"example.com/breakwater/breaker"
)

// noTime is passed to scripts that do not read the time.
var noTime time.Time

// ReadCircuit implements breaker.Reader.
func (b *Batch) ReadCircuit(key breaker.Key, lastSuccess time.Time, done func(breaker.Circuit, error)) {
	if lastSuccess.IsZero() {
		b.gather(func(f fields, err error) { done(circuitOf(f, err)) }, b.store.circuitReads(key)...)
		return
	}
	b.add(b.store.upstreamStep("upstream/read_circuit", key, noTime, named{"last_success", micros(lastSuccess)},
		func(f fields, err error) { done(circuitOf(f, err)) }))
}

func (s *Store) circuitReads(key breaker.Key) []read {
	return []read{{args: []string{"HGETALL", s.keys.circuit(key)}}, {[]string{"ZCARD", s.keys.streak(key)}, []string{"failures"}}}
}

// RecordSuccess implements breaker.Store.
func (s *Store) RecordSuccess(ctx context.Context, key breaker.Key, generation int64, at time.Time) (breaker.Circuit, error) {
	return circuitOf(s.onUpstream(ctx, "upstream/record_success", key, at, named{"generation", decimal(generation)}))
}

// RecordFailure implements breaker.Store.
func (s *Store) RecordFailure(ctx context.Context, key breaker.Key, f breaker.Failure) (breaker.Circuit, error) {
	return circuitOf(s.onUpstream(ctx, "upstream/record_failure", key, f.At, named{
		"call", f.Call, "generation", decimal(f.Generation), "last_success", micros(f.LastSuccess),
		"threshold", decimal(f.Threshold), "retry_at", micros(f.RetryAt), "unless_since", micros(f.UnlessSince), "others", decimal(f.Others),
	}))
}

// ClaimTrial implements breaker.Store.
func (s *Store) ClaimTrial(ctx context.Context, key breaker.Key, call string, now, until time.Time) (breaker.Circuit, bool, error) {
	f, err := s.onUpstream(ctx, "upstream/claim_trial", key, now, named{"call", call, "lease_until", micros(until)})
	return f.circuit(), f["trial"] == call, err
}

// RenewTrial implements breaker.Store.
func (s *Store) RenewTrial(ctx context.Context, key breaker.Key, call string, until time.Time) (breaker.Circuit, error) {
	return circuitOf(s.onUpstream(ctx, "upstream/renew_trial", key, noTime, named{"call", call, "lease_until", micros(until)}))
}

// ReleaseTrial implements breaker.Store.
func (s *Store) ReleaseTrial(ctx context.Context, key breaker.Key, call string) (breaker.Circuit, error) {
	return circuitOf(s.onUpstream(ctx, "upstream/release_trial", key, noTime, named{"call", call}))
}

// PauseCalls implements breaker.Store.
func (s *Store) PauseCalls(ctx context.Context, key breaker.Key, until time.Time) (breaker.Circuit, error) {
	return circuitOf(s.onUpstream(ctx, "upstream/pause", key, noTime, named{"pause_until", micros(until)}))
}

func circuitOf(f fields, err error) (breaker.Circuit, error) { return f.circuit(), err }

func (f fields) circuit() breaker.Circuit {
	return breaker.Circuit{
		State:       cmp.Or(breaker.State(f["state"]), breaker.Closed),
		Generation:  f.int("generation"),
		Failures:    int(f.int("failures")),
		Openings:    int(f.int("openings")),
		Doubted:     f["doubted"] != "",
		RetryAt:     f.time("retry_at"),
		PausedUntil: f.time("paused_until"),
		LastSuccess: f.time("last_success"),
		LastFailure: f.time("last_failure"),
		GoneSince:   f.time("gone_since"),
		HoldUntil:   f.time("hold_until"),
		BackAt:      f.time("back_at"),
	}
}
