// Package admin carries out what an operator asks for. It knows nothing of HTTP
// or of who is asking.
package admin

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Store takes an operator's changes. One whose premise no longer holds fails with state.ErrOvertaken.
type Store interface {
	Decide(ctx context.Context, key breaker.Key, d state.Decision) error
	Define(ctx context.Context, key breaker.Key, seen, stored string, d state.Decision) error
	Undefine(ctx context.Context, key breaker.Key, d state.Decision) error
}

// Service is the operator's side of the gateway.
type Service struct {
	Store     Store
	History   History
	Directory Directory
	Logins    oauth.Logins
	Registry  *registry.Registry
	Monitor   *health.Monitor
	Scheduler *health.Scheduler
	// Terminate ends a session as its client's DELETE would.
	Terminate func(context.Context, session.Ref) error
	Now       func() time.Time
}

// Conflict is a request that the upstream's state rules out.
type Conflict struct {
	Message string
	// Allowed is the actions that would lead on.
	Allowed []Action
}

func (c *Conflict) Error() string { return c.Message }

// NotFound is a request for something that there is not.
type NotFound string

func (n NotFound) Error() string { return string(n) }

// current returns the named target, as the store has it at this moment.
func (s *Service) current(ctx context.Context, name string) (*registry.Upstream, error) {
	if err := s.Registry.Sync(ctx); err != nil {
		return nil, err
	}
	if target := s.Registry.Find(name); target != nil {
		return target, nil
	}
	return nil, registry.UnknownError(name)
}

// change has try read the upstream and change it, and again if another change came in between.
func (s *Service) change(ctx context.Context, name string, try func(*registry.Upstream, state.Status) error) error {
	const tries = 10
	for range tries {
		target, err := s.current(ctx, name)
		if err != nil {
			return err
		}
		statuses, err := s.Registry.Statuses(ctx, target)
		if err != nil {
			return err
		}
		if err := try(target, statuses[0]); !errors.Is(err, state.ErrOvertaken) {
			return err
		}
	}
	return &Conflict{Message: "others keep changing the upstream; try again"}
}
