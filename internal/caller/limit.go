package caller

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// Throttled refuses a call beyond its caller's rate limit.
type Throttled struct {
	Rate       config.Rate
	RetryAfter time.Duration
}

// Seconds returns the wait in whole seconds, for Retry-After.
func (t *Throttled) Seconds() int { return int((t.RetryAfter + time.Second - 1) / time.Second) }

func (t *Throttled) Error() string {
	return fmt.Sprintf("this caller is over its rate limit of %v; try again in %d s", t.Rate, t.Seconds())
}

// Spender keeps the allowances that all instances share.
type Spender interface {
	// Spend counts one call as part of a round trip, and then calls done. wait is zero unless the allowance was used up.
	Spend(caller session.Caller, rate config.Rate, now time.Time, done func(wait time.Duration, err error))
}

// Limiter enforces the callers' rate limits. The zero value is ready for use.
type Limiter struct {
	mu    sync.Mutex
	local boundedmap.Map[limitKey, *allowance]
}

type limitKey struct {
	caller session.Caller
	rate   config.Rate
}

// allowance is what one instance knows about one caller's remaining calls.
type allowance struct {
	// emptyUntil is when the store will admit a call again. Until then, calls are refused without asking the store.
	emptyUntil time.Time
	// standby enforces the limit while the store is unavailable.
	standby *rate.Limiter
}

// Spend counts a call. By the end of the store's round trip, *refusal is a *Throttled if the call may not go ahead.
func (l *Limiter) Spend(c *Caller, store Spender, now time.Time, refusal *error) {
	if c.Rate.Calls == 0 {
		return
	}
	each := c.Rate.Per / time.Duration(c.Rate.Calls)
	l.mu.Lock()
	defer l.mu.Unlock()
	a, known := l.local.Get(limitKey{c.Name, c.Rate})
	if !known {
		a = &allowance{standby: rate.NewLimiter(rate.Every(each), c.Rate.Calls)}
		l.local.Put(limitKey{c.Name, c.Rate}, a)
	}
	if now.Before(a.emptyUntil) {
		*refusal = &Throttled{c.Rate, a.emptyUntil.Sub(now)}
		return
	}
	store.Spend(c.Name, c.Rate, now, func(wait time.Duration, err error) {
		// The standby counts every admitted call, so that it is up to date when an outage begins.
		standbyRefuses := wait == 0 && !a.standby.AllowN(now, 1)
		if standbyRefuses && err != nil {
			wait = max(time.Duration((1-a.standby.TokensAt(now))*float64(each)), time.Millisecond)
		}
		if wait > 0 {
			*refusal = &Throttled{c.Rate, wait}
			l.mu.Lock()
			defer l.mu.Unlock()
			a.emptyUntil = now.Add(wait)
		}
	})
}
