package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Upstream is an upstream's health, with how it is set up.
type Upstream struct {
	health.Entry
	// Source is "file" or "api".
	Source string `json:"source"`
	// Config has no secret in it. For an upstream from the file, it has only the keys of config.Upstream.RedactedDefinition.
	Config config.Definition `json:"config"`
	Offer
	// Invitation is filled in by a login that needs a person.
	oauth.Invitation
}

// List returns all upstreams.
func (s *Upstreams) List(ctx context.Context) ([]Upstream, error) {
	if err := s.Registry.Sync(ctx); err != nil {
		return nil, err
	}
	return s.view(ctx, s.Registry.Snapshot().All...), nil
}

// describe returns an upstream without its catalogue.
func (s *Upstreams) describe(ctx context.Context, name string) (Upstream, error) {
	up, err := s.current(ctx, name)
	if err != nil {
		return Upstream{}, err
	}
	return s.view(ctx, up)[0], nil
}

// Get returns an upstream with its catalogue.
func (s *Upstreams) Get(ctx context.Context, name string) (Upstream, error) {
	up, err := s.current(ctx, name)
	if err != nil {
		return Upstream{}, err
	}
	u := s.view(ctx, up)[0]
	u.Offer, err = offerOf(ctx, up)
	return u, err
}

func (s *Upstreams) view(ctx context.Context, ups ...*registry.Upstream) []Upstream {
	upstreams, entries := make([]Upstream, len(ups)), s.Monitor.Entries(ctx, ups...)
	for i, up := range ups {
		upstreams[i] = Upstream{Entry: entries[i], Source: "file", Config: up.RedactedDefinition()}
		if added := up.Added; added != nil {
			upstreams[i].Source, upstreams[i].Config = "api", added.Definition.Redacted()
		}
	}
	return upstreams
}

// Add stores a new upstream, which starts quarantined unless its startup_mode says otherwise.
func (s *Upstreams) Add(ctx context.Context, request config.Definition) (Upstream, error) {
	name := request.Text("name")
	if name == "" {
		return Upstream{}, &config.FieldError{Field: "name", Message: "name must be a string, and is required"}
	}
	definition, err := config.Definition{}.With(without(request, "name"))
	if err != nil {
		return Upstream{}, err
	}
	exists := &Conflict{Message: fmt.Sprintf("there is already an upstream called %q", name)}
	if up := s.Registry.Find(name); up != nil && up.Added == nil {
		return Upstream{}, exists
	}
	err = s.define(ctx, name, nil, definition, state.Decision{Event: state.Event{Type: state.Added}})
	if errors.Is(err, state.ErrOvertaken) {
		err = exists
	}
	if err != nil {
		return Upstream{}, err
	}
	return s.changeAndDescribe(ctx, name, func(up *registry.Upstream, status state.Status) error {
		if !status.Admin.State.Serves() {
			return nil
		}
		return s.approve(ctx, up, status, "") // skipping the quarantine approves its current tools
	})
}

// Change sets the given keys of an added upstream, and leaves the rest.
func (s *Upstreams) Change(ctx context.Context, name string, changes config.Definition) (Upstream, error) {
	return s.changeAndDescribe(ctx, name, func(up *registry.Upstream, status state.Status) error {
		switch {
		case up.Added == nil:
			return fromFileError(name)
		case up.Added.Err != nil:
			return &Conflict{Message: up.Added.Err.Error()}
		case changes["name"] != nil && changes.Text("name") != name:
			return &config.FieldError{Field: "name", Message: "name cannot be changed; add a new upstream instead"}
		case changes["startup_mode"] != nil && changes.Text("startup_mode") != string(status.Admin.State):
			return &config.FieldError{Field: "startup_mode", Message: "startup_mode counts only when adding; use an action, such as approve or enable"}
		}
		definition, err := s.Registry.File().Change(name, up.Added.Definition, without(changes, "name", "startup_mode"))
		if err != nil || definition.String() == up.Added.Definition.String() {
			return err
		}
		changed := state.Event{Type: state.Changed, Message: "An operator changed it."}
		return s.define(ctx, name, up, definition, state.Decision{Event: changed})
	})
}

// define stores a definition. old is the upstream that it replaces, or nil for a new one. An added upstream's
// startup_mode becomes its stored admin state, so no later change to the definition can lift a quarantine.
func (s *Upstreams) define(ctx context.Context, name string, old *registry.Upstream, definition config.Definition, d state.Decision) error {
	file := s.Registry.File()
	u, err := file.Define(name, definition)
	if err == nil {
		err = s.Settings.CheckAdded(file, u)
	}
	if err != nil {
		return err
	}
	stored, err := s.Registry.Encode(name, without(definition, "startup_mode"))
	if err != nil {
		return err
	}
	key, seen := breaker.NewKey(name, u.URL), ""
	d.At, d.Reset = s.Now(), old == nil || old.Key != key || old.Readers() != u.Readers()
	if old != nil {
		seen = old.Added.Stored
	}
	if old != nil && d.Reset {
		d.Former = old.Key
	} else if old == nil && !file.HasDefaultReaders(u.Connection) {
		d.Former = key // an upstream that the file once had may have left its tokens there
	}
	if d.Event.Type == state.Added {
		d.Admin = state.Admin{State: state.AdminState(u.StartupMode), Since: d.At}
		d.Event.Message = "An operator added it, as " + string(u.StartupMode) + "."
	}
	return s.Store.Define(ctx, key, seen, stored, d)
}

// Remove deletes an added upstream, with all that is known about it.
func (s *Upstreams) Remove(ctx context.Context, name string) error {
	// The operator's next request must not find the upstream. If this fails, it disappears a moment later.
	defer func() { _ = s.Registry.Sync(ctx) }()
	return s.change(ctx, name, func(up *registry.Upstream, _ state.Status) error {
		if up.Added == nil && !s.Registry.Shadowed(name) {
			return fromFileError(name)
		}
		if up.Added != nil {
			if err := s.Registry.Accounts.EraseAt(ctx, name); err != nil {
				return err
			}
		}
		// If the file has the name too, the stored state belongs to the file's upstream, and stays.
		return s.Store.Undefine(ctx, up.Key, state.Decision{
			At: s.Now(), Reset: up.Added != nil, Event: state.Event{Type: state.Removed, Message: "An operator removed it."},
		})
	})
}

func fromFileError(name string) error {
	return &Conflict{Message: fmt.Sprintf("upstream %q comes from the config file; change it there", name)}
}

func without(d config.Definition, keys ...string) config.Definition {
	d = maps.Clone(d)
	for _, key := range keys {
		delete(d, key)
	}
	return d
}
