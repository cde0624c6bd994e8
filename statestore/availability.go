package statestore

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"

	"example.com/breakwater/internal/capacity/descriptors"
)

const (
	// After this many round trips in a row without an answer, requests stop
	// waiting for Redis, and a probe each second finds out whether it is back.
	silentAfter = 3
	probeEvery  = time.Second
	// probeWait is the longest that the request which starts a probe waits for it.
	probeWait = 100 * time.Millisecond
)

var errSilent = errors.New("Redis is not answering") //nolint:staticcheck // a name

func newSilenceBreaker(log *slog.Logger) *gobreaker.TwoStepCircuitBreaker[struct{}] {
	return gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     probeEvery,
		IsExcluded:  descriptors.Exhausted,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= silentAfter },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			switch {
			case from == gobreaker.StateClosed:
				log.Error("Redis does not answer; going on with what this instance knows")
			case to == gobreaker.StateClosed:
				log.Info("Redis is back")
			}
		},
	})
}

// admit fails while Redis is considered unavailable. Otherwise the caller must
// report whether its round trip was answered.
func (s *Store) admit(ctx context.Context) (report func(error), err error) {
	report, err = s.silence.Allow()
	if err == nil && s.silence.State() == gobreaker.StateHalfOpen {
		s.probe(ctx, report)
		report, err = s.silence.Allow()
	}
	if err != nil {
		return nil, errSilent
	}
	return report, nil
}

// probe asks whether Redis is back, and does not wait long for the answer.
func (s *Store) probe(ctx context.Context, report func(error)) {
	ping := func(limit time.Duration) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		report(noAnswer(s.roundTrip(ctx, func(ctx context.Context, client redis.UniversalClient) []*redis.Cmd {
			return []*redis.Cmd{client.Do(ctx, "PING")}
		})))
	}
	if s.freezes.Load() { // a probe in the background would be frozen, and never succeed
		ping(timeout)
		return
	}
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		ping(openTimeout)
	}()
	select {
	case <-probed:
	case <-time.After(probeWait):
	}
}

// noAnswer returns an error if Redis answered none of the commands. An error reply is
// an answer: it costs no waiting, and a full Redis still serves reads.
func noAnswer(cmds []*redis.Cmd) (err error) {
	for _, cmd := range cmds {
		if _, refused := errors.AsType[redis.Error](cmd.Err()); refused || cmd.Err() == nil {
			return nil
		}
		err = cmd.Err()
	}
	return err
}
