package registry

import (
	"context"
	"time"
)

// Flush saves the tokens that could not be stored earlier, and adds to reads the call counts that are at least as old as waited.
func (r *Registry) Flush(ctx context.Context, reads Reads, waited time.Duration) {
	for _, u := range r.Snapshot().All {
		if u.Credentials.SignIn != nil {
			u.Credentials.SignIn.Flush(ctx)
		}
		u.Flush(reads, waited)
	}
}

// Flush is Registry.Flush for the counts of one upstream. A success that would change a circuit is added however recent it is.
func (u *Upstream) Flush(reads Reads, waited time.Duration) {
	counted := u.Tracker.Flush(reads, waited, u.Breaker)
	if u.Breaker.Behind() {
		u.Breaker.Flush(reads)
	}
	for _, e := range u.Pool.Endpoints() {
		if u.Replicated() && (counted || e.Breaker.Behind()) {
			e.Breaker.Flush(reads)
		}
	}
}
