package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Upstream is an upstream's health, with how it is set up.
type Upstream struct {
	health.Entry
	// Source is "file" or "api".
	Source string `json:"source"`
	// Config has no secret in it. For an upstream from the file it holds only url and headers.
	Config config.Definition `json:"config"`
	// Catalogue holds each listing as the upstream wrote it. Only Get and refresh-tools fill it in.
	Catalogue map[catalogue.Kind]json.RawMessage `json:"catalogue,omitempty"`
	// Digest stands for the tools in Catalogue, and Pending is those of them that await approval.
	Digest  string             `json:"digest,omitempty"`
	Pending []catalogue.Change `json:"pending,omitempty"`
	// Invitation is filled in by a login that needs a person.
	oauth.Invitation
}

// List returns all upstreams.
func (s *Service) List(ctx context.Context) ([]Upstream, error) {
	if err := s.Registry.Sync(ctx); err != nil {
		return nil, err
	}
	return s.view(ctx, s.Registry.Snapshot().All...), nil
}

// Get returns an upstream with its catalogue.
func (s *Service) Get(ctx context.Context, name string) (Upstream, error) {
	return s.describe(ctx, name, true)
}

func (s *Service) describe(ctx context.Context, name string, withCatalogue bool) (Upstream, error) {
	target, err := s.current(ctx, name)
	if err != nil {
		return Upstream{}, err
	}
	u := s.view(ctx, target)[0]
	if !withCatalogue {
		return u, nil
	}
	status, _ := target.Status()
	listed, err := target.Catalogue.Get(ctx, status.Catalogue.Revision)
	if err != nil {
		return Upstream{}, err
	}
	if u.Digest = listed.Digests[catalogue.Tools]; target.PinTools {
		offered, err := target.Catalogue.Pinned(ctx, listed, status.Approved)
		if err != nil {
			return Upstream{}, err
		}
		u.Pending = offered.Pending
	}
	u.Catalogue = map[catalogue.Kind]json.RawMessage{}
	for _, kind := range catalogue.Kinds() {
		u.Catalogue[kind] = listed.List(kind)
	}
	return u, nil
}

func (s *Service) view(ctx context.Context, targets ...*registry.Upstream) []Upstream {
	upstreams, entries := make([]Upstream, len(targets)), s.Monitor.Entries(ctx, targets...)
	for i, target := range targets {
		upstreams[i] = Upstream{Entry: entries[i], Source: "file", Config: target.Shown()}
		if added := target.Added; added != nil {
			upstreams[i].Source, upstreams[i].Config = "api", added.Definition.Redacted()
		}
	}
	return upstreams
}

// Add stores a new upstream, which starts quarantined unless its startup_mode says otherwise.
func (s *Service) Add(ctx context.Context, request config.Definition) (Upstream, error) {
	name := request.Text("name")
	if name == "" {
		return Upstream{}, &config.FieldError{Field: "name", Message: "name must be a string, and is required"}
	}
	definition, err := config.Definition{}.With(without(request, "name"))
	if err != nil {
		return Upstream{}, err
	}
	exists := &Conflict{Message: fmt.Sprintf("there is already an upstream called %q", name)}
	if t := s.Registry.Find(name); t != nil && t.Added == nil {
		return Upstream{}, exists
	}
	err = s.define(ctx, name, nil, definition, state.Decision{Event: state.Event{Type: state.Added}})
	if errors.Is(err, state.ErrOvertaken) {
		err = exists
	}
	if err == nil {
		err = s.change(ctx, name, func(target *registry.Upstream, status state.Status) error {
			if !status.Admin.State.Serves() {
				return nil
			}
			return s.approve(ctx, target, status, "") // to skip the quarantine is to accept what it has now
		})
	}
	if err != nil {
		return Upstream{}, err
	}
	return s.describe(ctx, name, false)
}

// Change sets the given keys of an added upstream, and leaves the rest.
func (s *Service) Change(ctx context.Context, name string, changes config.Definition) (Upstream, error) {
	err := s.change(ctx, name, func(target *registry.Upstream, status state.Status) error {
		switch {
		case target.Added == nil:
			return fromFile(name)
		case target.Added.Err != nil:
			return &Conflict{Message: target.Added.Err.Error()}
		case changes["name"] != nil && changes.Text("name") != name:
			return &config.FieldError{Field: "name", Message: "name cannot be changed; add a new upstream instead"}
		case changes["startup_mode"] != nil && changes.Text("startup_mode") != string(status.Admin.State):
			return &config.FieldError{Field: "startup_mode", Message: "startup_mode counts only when adding; use an action, such as approve or enable"}
		}
		definition, err := s.Registry.File().Change(name, target.Added.Definition, without(changes, "name", "startup_mode"))
		if err != nil || definition.String() == target.Added.Definition.String() {
			return err
		}
		return s.define(ctx, name, target, definition, state.Decision{Event: state.Event{Type: state.Changed, Message: "An operator changed it."}})
	})
	if err != nil {
		return Upstream{}, err
	}
	return s.describe(ctx, name, false)
}

// define stores a definition in place of that of old, which is nil for a new upstream. An added upstream's
// startup_mode becomes its stored admin state, so no later change to the definition can lift a quarantine.
func (s *Service) define(ctx context.Context, name string, old *registry.Upstream, definition config.Definition, d state.Decision) error {
	file := s.Registry.File()
	u, err := file.Define(name, definition)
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
func (s *Service) Remove(ctx context.Context, name string) error {
	defer func() { _ = s.Registry.Sync(ctx) }() // so that the operator's next look does not find it; or else it goes a moment later
	return s.change(ctx, name, func(target *registry.Upstream, _ state.Status) error {
		if target.Added == nil && !s.Registry.Shadowed(name) {
			return fromFile(name)
		}
		// If the file has the name too, the state under it is the file's upstream's.
		return s.Store.Undefine(ctx, target.Key, state.Decision{
			At: s.Now(), Reset: target.Added != nil, Event: state.Event{Type: state.Removed, Message: "An operator removed it."},
		})
	})
}

func fromFile(name string) error {
	return &Conflict{Message: fmt.Sprintf("upstream %q comes from the config file; change it there", name)}
}

func without(d config.Definition, keys ...string) config.Definition {
	d = maps.Clone(d)
	for _, key := range keys {
		delete(d, key)
	}
	return d
}
