package grant

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/people/sso"
)

const (
	// Grace is how long a refresh token still works after it has been replaced. Clients refresh from two places at once, and repeat a lost request.
	Grace = 30 * time.Second
	// maxRotations bounds the refreshes of one grant within Grace, since each is a request to the provider.
	maxRotations = 10

	leaseLength = sso.Timeout + 2*time.Second
	maxTries    = 3
)

// ErrBusy asks a client to repeat its request later.
var ErrBusy = errors.New("the sign-in is being refreshed too often; try again shortly")

// Refresh asks the provider about the person, and returns new tokens. While the store or the provider is
// unavailable, it issues access tokens that end at most an hour after the provider last vouched for the person.
func (s *Service) Refresh(ctx context.Context, text string, q Request) (Tokens, error) {
	t, err := s.sealer().openRefreshToken(text)
	if err == nil {
		err = q.check(t.Client, t.Resource)
	}
	if err != nil {
		return Tokens{}, err
	}
	s.Revocations.Sync(ctx)
	next, err := s.rotate(ctx, t)
	if _, providerFailed := errors.AsType[sso.Unavailable](err); providerFailed || errors.Is(err, fleet.ErrStoreUnavailable) {
		s.Log.Warn("a refresh could not ask the provider about the person", "caller", t.Person.Name, "error", err)
		if next.Expires.Sub(s.Now()) >= time.Second {
			err = nil
		}
	}
	if err != nil {
		return Tokens{}, err
	}
	return s.issue(next, q)
}

// rotate returns the token that replaces t. If the store or the provider is unavailable, it returns the newest token that it has, with the error.
func (s *Service) rotate(ctx context.Context, t refreshToken) (refreshToken, error) {
	l := lease.New(leaseLength, s.Now)
	r, release, err := s.records().claim(ctx, t, l)
	if err != nil {
		return t, err
	}
	ctx = context.WithoutCancel(ctx) // the provider's token may be single-use, so its answer must not be lost
	defer release(ctx)

	now := s.Now()
	r.Rotations = slices.DeleteFunc(r.Rotations, func(at time.Time) bool { return now.Sub(at) >= Grace })
	behind := r.Serial - t.Serial // how many times t has been replaced
	switch {
	case behind > len(r.Rotations):
		return t, s.refuse(ctx, r, "a refresh token has been used again after it was replaced")
	case behind > 0: // replaced within Grace
		return r.refreshToken(), nil
	case s.Revocations.Watch(r.ID, string(r.Person.Name), r.Began).Revoked():
		return t, s.refuse(ctx, r, "it has been revoked")
	case !now.Before(r.ends()):
		return t, s.refuse(ctx, r, "it has expired")
	case len(r.Rotations) >= maxRotations:
		return t, ErrBusy
	case behind < 0: // the store has missed a rotation, so the token is newer than the record
		r.Serial, r.Person = t.Serial, t.Person
		r.Checked, r.ProviderToken = t.Expires.Add(-trustFor), cmp.Or(t.Unsaved, r.ProviderToken)
	}

	checkErr := s.recheck(ctx, &r)
	if refusal, refused := errors.AsType[sso.Refused](checkErr); refused {
		return t, s.refuse(ctx, r, refusal.Error())
	}
	if checkErr == nil {
		r.Serial, r.Rotations = r.Serial+1, append(r.Rotations, s.Now())
	}
	next := r.refreshToken()
	err = s.records().saveRotation(ctx, r, t.Serial, l.Holder)
	if errors.Is(err, fleet.ErrStoreUnavailable) {
		next.Unsaved = r.ProviderToken
	}
	return next, cmp.Or(err, checkErr)
}

// recheck updates the record with what the provider says now. The error is sso.Refused if the provider
// refuses the person, or if their groups no longer allow anything.
func (s *Service) recheck(ctx context.Context, r *record) error {
	if r.ProviderToken == "" {
		return nil
	}
	login, err := s.Provider.Recheck(ctx, sso.Login{Person: r.Person, RefreshToken: r.ProviderToken})
	r.Person, r.ProviderToken = login.Person, login.RefreshToken
	if err != nil {
		return err
	}
	r.Checked = s.Now()
	if !s.Callers.Admits(r.Person) {
		return sso.Refused("none of the person's groups may use this gateway")
	}
	return nil
}
