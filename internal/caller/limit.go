package caller

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// Throttled refuses a call beyond its caller's rate limit.
type Throttled struct {
	Rate       config.Rate
	RetryAfter time.Duration
}

// Seconds returns the wait as Retry-After has it.
func (t *Throttled) Seconds() int { return int((t.RetryAfter + time.Second - 1) / time.Second) }

func (t *Throttled) Error() string {
	return fmt.Sprintf("this caller is over its rate limit of %v; try again in %d s", t.Rate, t.Seconds())
}

// Spender keeps the allowances that all instances share.
type Spender interface {
	// Spend takes one call as part of a round trip, and then calls done: with how long to wait, if there was none left.
	Spend(caller session.Caller, rate config.Rate, now time.Time, done func(wait time.Duration, err error))
}

// Limiter holds callers to their rates. The zero value is ready for use.
type Limiter struct {
	mu    sync.Mutex
	local recent[limited, *allowance]
}

type limited struct {
	caller session.Caller
	rate   config.Rate
}

// allowance is what one instance knows about one caller's.
type allowance struct {
	// emptyUntil spares the store the calls that it would refuse.
	emptyUntil time.Time
	// standby is in charge while the store is away.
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
	a, known := l.local.get(limited{c.Name, c.Rate})
	if !known {
		a = &allowance{standby: rate.NewLimiter(rate.Every(each), c.Rate.Calls)}
		l.local.put(limited{c.Name, c.Rate}, a)
	}
	if now.Before(a.emptyUntil) {
		*refusal = &Throttled{c.Rate, a.emptyUntil.Sub(now)}
		return
	}
	store.Spend(c.Name, c.Rate, now, func(wait time.Duration, err error) {
		if wait == 0 && !a.standby.AllowN(now, 1) && err != nil {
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
