package registry

import (
	"context"
	"fmt"

	"example.com/breakwater/internal/upstream/state"
)

// UnknownError is the name of an upstream that does not exist.
type UnknownError string

func (e UnknownError) Error() string {
	return fmt.Sprintf("there is no upstream called %.80q", string(e))
}

// Locate returns the named upstream with a recent status. It fails with an UnknownError if
// there is none, and with fleet.ErrStoreUnavailable if it cannot tell. moreReads, which may be nil,
// adds to the same round trip. It is called again if that round trip shows that the upstream has changed.
func (r *Registry) Locate(ctx context.Context, name string, moreReads func(*Upstream, Reads)) (*Upstream, error) {
	if r.Find(name) == nil {
		if err := r.Sync(ctx); err != nil { // it may have been added a moment ago
			return nil, err
		}
	}
	for u := r.Find(name); u != nil; u = r.Find(name) {
		reads := r.Reads()
		if u.Added != nil {
			r.refresh(reads)
		}
		u.Breaker.Refresh(reads)
		if u.Replicated() {
			u.Pool.resolveIfDue(ctx)
			for _, e := range u.Pool.all() {
				e.Breaker.Refresh(reads)
			}
		}
		u.Tracker.Refresh(reads)
		if moreReads != nil {
			moreReads(u, reads)
		}
		reads.Send(ctx)
		if r.Find(name) == u {
			return u, nil
		}
	}
	return nil, UnknownError(name)
}

// RefreshRevocations adds a read of the revocation list to reads, if the gateway has anything to revoke. Every round trip
// of a call includes this read, so that an instance already knows of a revocation if the store then becomes unavailable.
func (r *Registry) RefreshRevocations(reads Reads) {
	if r.hasRevocable.Load() {
		r.Accounts.Revocations.Refresh(reads)
	}
}

// Warm reads every upstream's status, the tool sets and the revocations, so that each can be served if the store becomes unavailable.
func (r *Registry) Warm(ctx context.Context) (err error) {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	reads := r.Reads()
	r.Sets.Refresh(reads)
	r.RefreshRevocations(reads)
	r.ReadStatuses(ctx, reads, r.Snapshot().All, func(_ []state.Status, e error) { err = e })
	reads.Send(ctx)
	return err
}
