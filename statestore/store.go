// Package statestore keeps the gateway's shared state in Redis, and is the only
// package that knows it is Redis.
//
// Each change is one Lua script that declares its keys, stays in one slot, is
// given the time, and is safe to run twice. It therefore works on a single
// server, on a cluster and on ElastiCache Serverless alike.
package statestore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
)

const (
	// timeout bounds a round trip, its retries included.
	timeout = time.Second
	// A first connection may have a name to resolve, a TLS handshake to make and a cluster to discover.
	openTimeout = 5 * time.Second
)

// Options say which store to open.
type Options struct {
	URL string
	// Mode is standalone, cluster or sentinel.
	Mode string
	// Prefix begins every key.
	Prefix string
	Log    *slog.Logger
	// Tokens replaces the password in the URL. It may be nil.
	Tokens TokenSource
}

// Store is a connection to Redis. Its methods finish what they have begun even
// if their context is cancelled, so that a client that hangs up loses no write.
type Store struct {
	client  atomic.Pointer[redis.UniversalClient]
	connect func() (redis.UniversalClient, error)
	keys    keyspace
	log     *slog.Logger
	// silence is open while Redis does not answer.
	silence *gobreaker.TwoStepCircuitBreaker[struct{}]
	trips   tripQueue
	format  formatWatch
	// sessionBytes is session.MaxBytesPerCaller, except in tests.
	sessionBytes int
	// evicted counts the sessions that were ended for a limit.
	evicted atomic.Int64
	// errorLogLimit keeps a Redis that fails every command from flooding the log.
	errorLogLimit rate.Sometimes
	// freezes is set in a process that is frozen between requests, and suspect while its connections predate a freeze.
	freezes, suspect atomic.Bool
}

// Open connects, and fails if the store does not answer or has a format that
// this build does not know. Its errors hold no credentials.
func Open(ctx context.Context, o Options) (*Store, error) {
	s := &Store{keys: keyspace{o.Prefix}, log: o.Log, silence: newSilenceBreaker(o.Log), sessionBytes: session.MaxBytesPerCaller}
	s.errorLogLimit.Interval = 10 * time.Second
	s.connect = func() (redis.UniversalClient, error) { return connect(o) }
	client, err := s.connect()
	if err != nil {
		return nil, fmt.Errorf("read the Redis URL: %w", err)
	}
	s.client.Store(&client)
	s.trips.send, s.trips.free = s.exchange, tripsFor(o.URL)
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := s.verifyFirst(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: open Redis at %s: %w", fleet.ErrStoreUnavailable, Describe(o.URL), err), client.Close())
	}
	return s, nil
}

// Close releases the connections.
func (s *Store) Close() error { return (*s.client.Load()).Close() }

// Batch gathers reads that are to share one round trip.
type Batch struct {
	store *Store
	steps []step
}

// Batch returns an empty batch.
func (s *Store) Batch() *Batch { return &Batch{store: s} }

// Send makes the round trip, if there is anything to send, and hands each read its result.
func (b *Batch) Send(ctx context.Context) { b.store.send(ctx, b.steps...) }

func (b *Batch) add(steps ...step) { b.steps = append(b.steps, steps...) }

// plain sends one plain command.
func (s *Store) plain(ctx context.Context, args ...string) (result reply, err error) {
	s.send(ctx, command(func(r reply, e error) { result, err = r, e }, args...))
	return result, err
}

// query sends one script.
func (s *Store) query(ctx context.Context, script scriptName, keys []string, args ...string) (result reply, err error) {
	s.send(ctx, step{script, keys, args, func(r reply, e error) { result, err = r, e }})
	return result, err
}

// run is query for a script that returns one record.
func (s *Store) run(ctx context.Context, script scriptName, keys []string, args ...string) (fields, error) {
	r, err := s.query(ctx, script, keys, args...)
	return r.fields(), err
}

// send runs the steps, in no particular order. Their errors wrap fleet.ErrStoreUnavailable.
func (s *Store) send(_ context.Context, steps ...step) {
	if len(steps) == 0 {
		return
	}
	cmds, err := s.trips.do(steps)
	for i, step := range steps {
		var result reply
		failure := err
		if failure == nil {
			result, failure = replyOf(cmds[i])
			if failure != nil {
				s.errorLogLimit.Do(func() { s.log.Error("a Redis command failed", "error", failure) })
			}
		}
		if failure != nil {
			failure = fmt.Errorf("%w: %w", fleet.ErrStoreUnavailable, failure)
		}
		if step.done != nil {
			step.done(result, failure)
		}
	}
}

// exchange makes one round trip, unless Redis is known to be silent.
func (s *Store) exchange(steps []step) ([]*redis.Cmd, error) {
	report, err := s.admit(context.Background())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cmds, err := s.sendVerified(ctx, steps)
	report(noAnswer(cmds))
	return cmds, err
}

func (s *Store) pipeline(ctx context.Context, steps []step) []*redis.Cmd {
	return s.roundTrip(ctx, func(ctx context.Context, client redis.UniversalClient) []*redis.Cmd {
		return evaluate(ctx, client.Pipeline(), steps)
	})
}

// evaluate sends the steps: scripts by their hashes, and then in full those that the
// server does not have, as after a restart, a failover or SCRIPT FLUSH.
func evaluate(ctx context.Context, pipe redis.Pipeliner, steps []step) []*redis.Cmd {
	cmds, args := make([]*redis.Cmd, len(steps)), make([][]any, len(steps))
	for i, step := range steps {
		args[i] = make([]any, len(step.args))
		for j, arg := range step.args {
			args[i][j] = arg
		}
		if step.script == "" {
			cmds[i] = pipe.Do(ctx, args[i]...)
		} else {
			cmds[i] = scripts[step.script]().EvalSha(ctx, pipe, step.keys, args[i]...)
		}
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	for i, step := range steps {
		if redis.HasErrorPrefix(cmds[i].Err(), "NOSCRIPT") {
			cmds[i] = scripts[step.script]().Eval(ctx, pipe, step.keys, args[i]...)
		}
	}
	_, _ = pipe.Exec(ctx)
	return cmds
}
