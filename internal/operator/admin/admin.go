// Package admin carries out what an operator asks for. It knows nothing of HTTP
// or of who is asking.
package admin

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Store saves an operator's changes. A change fails with state.ErrOvertaken if the state that it was based on has changed.
type Store interface {
	Decide(ctx context.Context, key breaker.Key, d state.Decision) error
	Define(ctx context.Context, key breaker.Key, seen, stored string, d state.Decision) error
	Undefine(ctx context.Context, key breaker.Key, d state.Decision) error
}

// API holds the parts of the admin API.
type API struct {
	Upstreams *Upstreams
	History   *History
	Calls     *callhistory.Reader
	Sessions  *Sessions
	Callers   *Callers
	Backups   *Backups
	ToolSets  *ToolSets
	Previews  *Previews
}

const (
	// maxParallel bounds the work that one request does at a time for many callers or sessions.
	maxParallel = 16
	// cleanupTimeout bounds the wait for upstreams and issuers when something is removed.
	cleanupTimeout = 10 * time.Second
)

// Upstreams shows and changes the upstreams.
type Upstreams struct {
	Store     Store
	Logins    oauth.Logins
	Registry  *registry.Registry
	Monitor   *health.Monitor
	Scheduler *health.Scheduler
	Settings  config.Settings
	Now       func() time.Time
}

// Conflict is a request that the upstream's state rules out.
type Conflict struct {
	Message string
	// Allowed lists the actions that the operator can run first, or instead.
	Allowed []Action
}

func (c *Conflict) Error() string { return c.Message }

// NotFound is a request for something that does not exist.
type NotFound string

func (n NotFound) Error() string { return string(n) }

// current returns the named upstream, as the store has it at this moment.
func (s *Upstreams) current(ctx context.Context, name string) (*registry.Upstream, error) {
	if err := s.Registry.Sync(ctx); err != nil {
		return nil, err
	}
	if up := s.Registry.Find(name); up != nil {
		return up, nil
	}
	return nil, registry.UnknownError(name)
}

type changeFunc func(*registry.Upstream, state.Status) error

// changeAndDescribe calls change, and returns the upstream as it is afterwards.
func (s *Upstreams) changeAndDescribe(ctx context.Context, name string, try changeFunc) (Upstream, error) {
	if err := s.change(ctx, name, try); err != nil {
		return Upstream{}, err
	}
	return s.describe(ctx, name)
}

// change calls try with the upstream and its current status. It starts over if try conflicts with a concurrent change.
func (s *Upstreams) change(ctx context.Context, name string, try changeFunc) error {
	const tries = 10
	for range tries {
		up, err := s.current(ctx, name)
		if err != nil {
			return err
		}
		statuses, err := s.Registry.Statuses(ctx, up)
		if err != nil {
			return err
		}
		if err := try(up, statuses[0]); !errors.Is(err, state.ErrOvertaken) {
			return err
		}
	}
	return &Conflict{Message: "others keep changing the upstream; try again"}
}
