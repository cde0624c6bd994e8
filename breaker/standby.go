package breaker

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

// standbyOpenTime is fixed, as gobreaker has no backoff.
const standbyOpenTime = 5 * time.Second

// standby is a circuit in this instance's memory, for use while the store is unavailable.
type standby struct {
	circuit  *gobreaker.TwoStepCircuitBreaker[struct{}]
	openTime time.Duration
}

// gobreaker takes outcomes as errors.
var (
	errInconclusive = errors.New("inconclusive")
	outcomeErrors   = [...]error{succeeded: nil, failed: errors.New("failed"), inconclusive: errInconclusive, paused: errInconclusive}
)

func newStandby(policy Policy) *standby {
	openTime := min(standbyOpenTime, max(policy.MaxBackoff, time.Millisecond))
	return &standby{openTime: openTime, circuit: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout: openTime,
		ReadyToTrip: func(counts gobreaker.Counts) bool {
			return policy.Threshold > 0 && int(counts.ConsecutiveFailures) >= policy.Threshold
		},
		IsExcluded: func(err error) bool { return errors.Is(err, errInconclusive) },
	})}
}

func (s *standby) admit() (report func(outcome), err error) {
	done, err := s.circuit.Allow()
	if err != nil {
		return nil, &Refusal{RetryAfter: s.openTime}
	}
	return func(result outcome) { done(outcomeErrors[result]) }, nil
}

func (s *standby) open() bool { return s.circuit.State() == gobreaker.StateOpen }

// idle reports whether the standby can be dropped without losing a failure.
func (s *standby) idle() bool {
	return s.circuit.State() == gobreaker.StateClosed && s.circuit.Counts().ConsecutiveFailures == 0
}
