package percaller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

// Saved is one account in a backup. Its secrets are sealed for its caller and its upstream, as they are in the store.
type Saved struct {
	Caller      session.Caller `json:"caller"`
	Key         breaker.Key    `json:"key"`
	Token       state.Token    `json:"token"`
	SealedToken string         `json:"sealed_token"`
	// Unreadable is set if no key decrypted the secrets at export.
	Unreadable bool `json:"unreadable,omitempty"`
}

// Export returns every account that is connected.
func (s *Service) Export(ctx context.Context) (all []Saved, _ error) {
	err := callerdata.Each(ctx, s.Store, callerdata.Credentials, func(ref callerdata.Ref, text string) error {
		if t := decode(text); t.Held {
			saved := Saved{Caller: ref.Caller, Key: breaker.Key(ref.Name), Token: t, SealedToken: t.Sealed}
			saved.Unreadable = s.Verify(saved) != nil
			all = append(all, saved)
		}
		return nil
	})
	slices.SortFunc(all, func(a, b Saved) int { return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Key, b.Key)) })
	return all, err
}

// Verify fails unless the secrets were sealed for this caller and this upstream, with a key that the gateway has.
func (s *Service) Verify(saved Saved) error {
	_, err := s.Keys.Open(saved.SealedToken, oauth.CallerLabel(saved.Key, string(saved.Caller)))
	return err
}

// Restore stores an account that has passed Verify, and reports whether it did. Unless overwrite is set, it leaves
// an account that the store has, also one that its caller has disconnected.
func (s *Service) Restore(ctx context.Context, saved Saved, overwrite bool) (restored bool, _ error) {
	ref, t := callerdata.Ref{Caller: saved.Caller, Kind: callerdata.Credentials, Name: string(saved.Key)}, saved.Token
	t.Sealed, t.Grant = saved.SealedToken, rand.Text()[:8]
	replaces := false
	restored, err := callerdata.Rewrite(ctx, s.Store, ref, "", func(stored string) (string, error) {
		replaces = stored != ""
		if replaces && !overwrite {
			return stored, nil
		}
		t.Serial = decode(stored).Serial + 1
		return encode(t), nil
	})
	if restored && replaces { // no instance relies on its copy of an account that does not exist
		err = s.Revocations.Revoke(ctx, revocation.Credentials(string(saved.Caller)))
	}
	return restored, err
}

// Reseal encrypts every account with the first key. It returns how many it has changed, and those that no key opens.
func (s *Service) Reseal(ctx context.Context) (count int, unreadable []callerdata.Ref, _ error) {
	err := callerdata.Each(ctx, s.Store, callerdata.Credentials, func(ref callerdata.Ref, text string) error {
		changed, err := callerdata.Rewrite(ctx, s.Store, ref, text, func(text string) (_ string, err error) {
			t := decode(text)
			t.Sealed, err = s.Keys.Reseal(t.Sealed, oauth.CallerLabel(breaker.Key(ref.Name), string(ref.Caller)))
			return encode(t), err
		})
		if changed {
			count++
		}
		if !errors.Is(err, secret.ErrWrongKey) {
			return err
		}
		if decode(text).Held {
			unreadable = append(unreadable, ref)
		}
		return nil
	})
	return count, unreadable, err
}
