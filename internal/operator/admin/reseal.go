package admin

import (
	"context"
	"errors"
	"fmt"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Resealed is the result of Reseal.
type Resealed struct {
	// Count is how many secrets were encrypted again.
	Count int `json:"resealed"`
	// Unreadable names the upstreams with a secret that no key decrypts.
	Unreadable []string `json:"unreadable"`
}

// Reseal encrypts all stored secrets with the first key, so that the others can be dropped.
func (s *Backups) Reseal(ctx context.Context) (Resealed, error) {
	done := Resealed{Unreadable: []string{}}
	if s.Registry.Keys.Empty() {
		return done, &Conflict{Message: secret.ErrNoKey.Error()}
	}
	if err := s.Registry.Sync(ctx); err != nil {
		return done, err
	}
	for _, up := range s.Registry.Snapshot().All {
		err := s.change(ctx, up.Name, func(up *registry.Upstream, _ state.Status) error { return s.reseal(ctx, up, &done) })
		if errors.Is(err, secret.ErrWrongKey) {
			done.Unreadable = append(done.Unreadable, up.Name)
		} else if err != nil {
			return done, fmt.Errorf("reseal %s: %w", up.Name, err)
		}
	}
	err := s.resealCallers(ctx, &done)
	return done, err
}

func (s *Backups) resealCallers(ctx context.Context, done *Resealed) error {
	accounts, unreadable, err := s.Registry.Accounts.Reseal(ctx)
	if err != nil {
		return fmt.Errorf("reseal callers' accounts: %w", err)
	}
	counts := map[string]int{}
	for _, ref := range unreadable {
		counts[breaker.Key(ref.Name).Name()]++
	}
	grants, err := s.Grants.Reseal(ctx)
	done.Count, done.Unreadable = done.Count+accounts+grants, append(done.Unreadable, describeAccounts(counts)...)
	return err
}

// reseal encrypts an upstream's definition and its tokens again. It returns secret.ErrWrongKey if either cannot be read.
func (s *Backups) reseal(ctx context.Context, up *registry.Upstream, done *Resealed) error {
	stored, err := s.Registry.Resealed(up)
	if err != nil {
		return err
	}
	if stored != "" {
		event := state.Event{Type: state.Changed, Message: "An operator encrypted it with a new key."}
		if err := s.Store.Define(ctx, up.Key, up.Added.Stored, stored, state.Decision{At: s.Now(), Event: event}); err != nil {
			return err
		}
		done.Count++
	}
	changed, err := s.Registry.SignInOf(up).Reseal(ctx)
	if changed {
		done.Count++
	}
	if err == nil && up.Added != nil && up.Added.Err != nil {
		return secret.ErrWrongKey
	}
	return err
}
