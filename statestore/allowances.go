package statestore

import (
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// Spend implements caller.Spender. It counts one call against a caller's rate limit.
func (b *Batch) Spend(caller session.Caller, rate config.Rate, now time.Time, done func(wait time.Duration, err error)) {
	each := rate.Per.Microseconds() / int64(rate.Calls)
	b.add(step{
		script: "allowance/spend", keys: b.store.keys.allowance(caller, rand.Text()),
		args: []string{micros(now), decimal(each), decimal(each * int64(rate.Calls))},
		done: func(r reply, err error) { done(time.Duration(r.fields().int("wait"))*time.Microsecond, err) },
	})
}
