package revocation

import (
	"context"
	"time"
)

// Watch follows whether one sign-in has been revoked. A nil Watch stands for a credential that the gateway cannot revoke.
type Watch struct {
	list          *List
	grant, caller Subject
	began         time.Time
}

// Watch returns the watch for a caller's grant, which began at the given time.
func (l *List) Watch(grant, caller string, began time.Time) *Watch {
	return &Watch{l, Grant(grant), Caller(caller), began}
}

// Revoked goes by what the instance has read so far.
func (w *Watch) Revoked() bool {
	return w != nil && (!w.list.RevokedAt(w.grant).IsZero() || w.list.RevokedAt(w.caller).After(w.began))
}

// Refresh is List.Refresh.
func (w *Watch) Refresh(r Reader) {
	if w != nil {
		w.list.Refresh(r)
	}
}

// Sync is List.Sync.
func (w *Watch) Sync(ctx context.Context) {
	if w != nil {
		w.list.Sync(ctx)
	}
}
