package revocation

import (
	"context"
	"sync/atomic"
	"time"
)

// Follower follows one subject. Each call asks several followers, so a follower caches its answer until the list changes.
type Follower struct {
	list    *List
	subject Subject
	// version is the version of the list from which micros was read.
	version atomic.Uint64
	// micros is when the subject was revoked, in Unix microseconds, or 0.
	micros atomic.Int64
}

// Follow returns the follower of a subject.
func (l *List) Follow(subject Subject) Follower { return Follower{list: l, subject: subject} }

// RevokedAt returns when the subject was last revoked, as far as this instance knows. It is zero if that was not within Retention.
func (f *Follower) RevokedAt() time.Time {
	if l := f.list; f.version.Load() != l.version.Load() {
		l.mu.Lock()
		f.micros.Store(max(l.entries[f.subject].UnixMicro(), 0))
		f.version.Store(l.version.Load())
		l.mu.Unlock()
	}
	if micros := f.micros.Load(); micros != 0 {
		return time.UnixMicro(micros)
	}
	return time.Time{}
}

// Watch follows whether one sign-in has been revoked. A nil Watch stands for a credential that the gateway cannot revoke.
type Watch struct {
	grant, caller Follower
	began         time.Time
}

// Watch returns the watch for a caller's grant, which began at the given time.
func (l *List) Watch(grant, caller string, began time.Time) *Watch {
	return &Watch{l.Follow(Grant(grant)), l.Follow(Caller(caller)), began}
}

// Revoked reports whether the sign-in has been revoked, as far as this instance has read the list.
func (w *Watch) Revoked() bool {
	return w != nil && (!w.grant.RevokedAt().IsZero() || w.caller.RevokedAt().After(w.began))
}

// Sync is List.Sync.
func (w *Watch) Sync(ctx context.Context) {
	if w != nil {
		w.grant.list.Sync(ctx)
	}
}
