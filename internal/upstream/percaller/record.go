package percaller

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

// encode returns a token as it is stored: a line of JSON, which holds no secret, and then the sealed secrets.
func encode(t state.Token) string {
	summary, _ := json.Marshal(t) //nolint:errchkjson // a plain struct
	return string(summary) + "\n" + t.Sealed
}

// decode uses the whole text as the token's revision, since that is what the store compares.
func decode(text string) (t state.Token) {
	summary, sealed, _ := strings.Cut(text, "\n")
	_ = json.Unmarshal([]byte(summary), &t) // a damaged summary reads as no token
	t.Sealed, t.Revision = sealed, text
	return t
}

// record is where one account is stored, with this instance's copy of it. It implements oauth.Store and oauth.TokenCache.
type record struct {
	service          *Service
	ref              callerdata.Ref
	changes          revocation.Follower
	operator, signIn *oauth.SignIn

	mu sync.Mutex
	// token is nil until it has been read.
	token *state.Token
	// readAt is when the last read began, and revokedAt the time of the latest revocation that was known by then.
	readAt, revokedAt time.Time
}

// Reader is the reads that a call with a caller's own credentials needs.
type Reader interface {
	revocation.Reader
	callerdata.Reader
}

// isCurrent reports whether the copy is still good, as far as the revocation list has been read.
func (r *record) isCurrent() bool {
	revokedAt, now := r.changes.RevokedAt(), r.operator.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.token != nil && !revokedAt.After(r.revokedAt) && now.Sub(r.readAt) < revocation.Horizon
}

// beginRead returns the function that takes the result of a read which is about to be made.
func (r *record) beginRead() func(text string, err error) {
	began, revokedAt := r.operator.Now(), r.changes.RevokedAt()
	return func(text string, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && !began.Before(r.readAt) {
			r.learn(decode(text))
			r.readAt, r.revokedAt = began, revokedAt
		}
	}
}

// prefetch adds to reads what load would otherwise ask for.
func (r *record) prefetch(reads Reader) {
	r.service.Revocations.Refresh(reads)
	if !r.isCurrent() {
		reads.ReadCallerRecord(r.ref, r.beginRead())
	}
}

// load makes the copy current. While the store is unavailable, an older copy is accepted, unless it is known to have been revoked.
func (r *record) load(ctx context.Context) error {
	r.service.Revocations.Sync(ctx)
	if r.isCurrent() {
		return nil
	}
	err, revokedAt := r.reload(ctx), r.changes.RevokedAt()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.token != nil && !revokedAt.After(r.revokedAt) {
		return nil
	}
	return err
}

func (r *record) reload(ctx context.Context) error {
	done := r.beginRead()
	text, _, err := r.service.Store.Claim(ctx, r.ref, "", time.Time{}, time.Time{})
	done(text, err)
	return err
}

// eraseDormant removes the accounts that the caller has connected under earlier settings of the upstream, such as another
// url. They would be used again if those settings came back. Then it tells the other instances, even if it has removed nothing.
func (r *record) eraseDormant(ctx context.Context) error {
	stored, err := r.service.Store.All(ctx, callerdata.Credentials, r.ref.Caller)
	if err != nil {
		return err
	}
	for key, text := range stored[0] {
		if breaker.Key(key).Name() != r.operator.Key.Name() || !decode(text).Held {
			continue
		}
		if err := callerdata.Remove(ctx, r.service.Store, callerdata.Ref{Caller: r.ref.Caller, Kind: callerdata.Credentials, Name: key}, text); err != nil {
			return err
		}
	}
	return r.service.Revocations.Revoke(ctx, revocation.Credentials(string(r.ref.Caller)))
}

// StoredToken implements oauth.TokenCache.
func (r *record) StoredToken() *state.Token {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.token
}

// LearnToken implements oauth.TokenCache.
func (r *record) LearnToken(t state.Token) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.learn(t)
}

// learn must be called with the lock held. Replies can overtake each other, but the serial starts again after an account has been erased.
func (r *record) learn(t state.Token) {
	if r.token == nil || t.Grant != r.token.Grant || t.Serial >= r.token.Serial {
		r.token = &t
	}
}

// ClaimToken implements oauth.Store.
func (r *record) ClaimToken(ctx context.Context, _ breaker.Key, holder string, now, until time.Time) (state.Token, bool, error) {
	text, granted, err := r.service.Store.Claim(ctx, r.ref, holder, now, until)
	return decode(text), granted, err
}

// SaveToken implements oauth.Store. Other instances are told of a new sign-in or a sign-out. They
// need not hear of a refresh, since they read the record again when their token no longer works.
func (r *record) SaveToken(ctx context.Context, _ breaker.Key, c state.TokenChange) (state.Token, error) {
	text, err := r.service.Store.Swap(ctx, r.ref, callerdata.Change{Seen: c.Token.Revision, Next: encode(c.Token), Holder: c.Holder})
	switch {
	case errors.Is(err, callerdata.ErrOvertaken):
		err = state.ErrOvertaken
	case errors.Is(err, fleet.ErrStoreUnavailable):
		r.service.unsaved.Store(r.signIn, true)
	case err == nil && c.Event != nil:
		err = r.service.Revocations.Revoke(ctx, revocation.Credentials(string(r.ref.Caller)))
	case err == nil && c.Error != nil:
		r.operator.Log.Warn("a caller's token could not be refreshed", "caller", r.ref.Caller, "error", c.Error.Message)
	}
	return decode(text), err
}
