package health

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/upstream/state"
)

// A check renews its lease while it runs, so only the lease of a dead or frozen scheduler expires.
const leaseTime = 6 * time.Second

// checkLease is one check's right to check its upstream. The stored lease also shows which phase the check has reached.
type checkLease struct {
	store Store
	lease lease.Lease
	// before is the upstream's connection state from before the check.
	before state.Connection
	// cancel ends the check, if the lease has been lost.
	cancel context.CancelCauseFunc

	mu    sync.Mutex  // orders the changes and renewals of claim
	claim state.Lease // the lease as it is sent to the store
}

// phase returns the connection state that the check has reached.
func (l *checkLease) phase() state.Connection { return cmp.Or(l.claim.Phase, l.before) }

// advance moves to an in-progress state, if the state machine allows that move. It allows
// none for a connected upstream, which therefore keeps its state while it is reconnected.
func (l *checkLease) advance(ctx context.Context, to state.Connection) {
	l.mu.Lock() // the probes of several replicas advance at once
	from := l.phase()
	moves := from != to && from.CheckMove(to) == nil
	if moves {
		l.claim.Phase = to
	}
	l.mu.Unlock()
	if moves {
		now, until := l.lease.Term()
		l.renew(ctx, now, until)
	}
}

// keepAlive renews the lease until stop is called.
func (l *checkLease) keepAlive(ctx context.Context) (stop func()) {
	return l.lease.KeepAlive(func(now, until time.Time) { l.renew(ctx, now, until) })
}

// renew extends the lease, and cancels the check if the lease has been lost.
func (l *checkLease) renew(ctx context.Context, now, until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claim.Until = until
	if err := l.store.RenewCheck(ctx, l.claim, now); errors.Is(err, state.ErrOvertaken) {
		l.cancel(err)
	}
}
