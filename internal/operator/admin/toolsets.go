package admin

import (
	"context"
	"fmt"
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/glob"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/internal/upstream/toolsets"
)

// ToolSets shows and changes the tool sets.
type ToolSets struct {
	Store    toolsets.Store
	Registry *registry.Registry
}

// ToolSet is a tool set as an operator sees it.
type ToolSet struct {
	config.ToolSet
	// Source is "file" or "api".
	Source string `json:"source"`
	// Unmatched are the patterns that match no tool. Patterns for an upstream that has not been listed yet are left out.
	Unmatched []config.Pattern `json:"unmatched,omitempty"`
	// Problem says why the set cannot be read. Such a set has no tools.
	Problem string `json:"problem,omitempty"`
}

// ToolSetList holds all tool sets, by name.
type ToolSetList struct {
	ToolSets []ToolSet `json:"toolsets"`
}

// List returns all sets.
func (t *ToolSets) List(ctx context.Context) ([]ToolSet, error) {
	if err := t.sync(ctx); err != nil {
		return nil, err
	}
	all := []ToolSet{}
	for _, set := range t.Registry.Sets.All() {
		all = append(all, t.describe(ctx, set))
	}
	return all, nil
}

// Get returns one set.
func (t *ToolSets) Get(ctx context.Context, name string) (ToolSet, error) {
	if err := t.sync(ctx); err != nil {
		return ToolSet{}, err
	}
	if set := t.Registry.Sets.Find(name); set.ToolSet != nil {
		return t.describe(ctx, set), nil
	}
	return ToolSet{}, toolsets.UnknownError(name)
}

func (t *ToolSets) sync(ctx context.Context) error {
	if err := t.Registry.Sets.Sync(ctx); err != nil {
		return err
	}
	return t.Registry.Warm(ctx)
}

func (t *ToolSets) describe(ctx context.Context, set toolsets.Set) ToolSet {
	shown := ToolSet{ToolSet: *set.ToolSet, Source: "file", Problem: set.Unusable}
	if set.Stored != "" {
		shown.Source = "api"
	}
	if set.Err != nil {
		shown.Problem = set.Err.Error()
	}
	for _, p := range set.Tools {
		mayMatch := func(u *registry.Upstream) bool {
			if !glob.Match(p.Upstream, u.Name) {
				return false
			}
			listed, err := u.ListedCatalogue(ctx)
			if err != nil || listed.Revision == "" || p.Tool == "*" {
				return true
			}
			return slices.ContainsFunc(listed.Filtered(u.Tools).Entries(catalogue.Tools), func(tool catalogue.Entry) bool {
				return glob.Match(p.Tool, tool.Name) && (!set.ReadOnly || listed.ReadOnly(tool.Name, u.ToolSettings))
			})
		}
		if !slices.ContainsFunc(t.Registry.Snapshot().All, mayMatch) {
			shown.Unmatched = append(shown.Unmatched, p)
		}
	}
	return shown
}

// Put adds a set, or replaces the whole of it. The definition may be what Get has returned.
func (t *ToolSets) Put(ctx context.Context, name string, definition config.Definition) (_ ToolSet, isNew bool, _ error) {
	if definition["name"] != nil && definition.Text("name") != name {
		return ToolSet{}, false, &config.FieldError{Field: "name", Message: "name must be that of the path, or be left out"}
	}
	definition = without(definition, "name", "source", "unmatched", "problem")
	if _, err := config.DefineToolSet(name, definition); err != nil {
		return ToolSet{}, false, err
	}
	if t.Registry.File().ToolSets[name] != nil {
		return ToolSet{}, false, setFromFileError(name)
	}
	outcome, err := t.define(ctx, name, definition.String(), "saved")
	if err != nil {
		return ToolSet{}, false, err
	}
	set, err := t.Get(ctx, name)
	return set, outcome == toolsets.Added, err
}

// Remove deletes an added set, even if the file has a set of the same name.
func (t *ToolSets) Remove(ctx context.Context, name string) error {
	outcome, err := t.define(ctx, name, "", "removed")
	switch {
	case err != nil:
		return err
	case outcome == toolsets.Removed:
		return t.Registry.Sets.Sync(ctx)
	case t.Registry.File().ToolSets[name] != nil:
		return setFromFileError(name)
	default:
		return toolsets.UnknownError(name)
	}
}

// define stores a definition, or removes the set if that is "". verb goes into the event.
func (t *ToolSets) define(ctx context.Context, name, definition, verb string) (toolsets.Outcome, error) {
	if config.CheckSetName(name) != nil {
		return "", toolsets.UnknownError(name)
	}
	event := state.Event{Type: state.ToolSetChanged, Message: fmt.Sprintf("An operator %s the tool set %q.", verb, name)}
	outcome, err := t.Store.Define(ctx, name, definition, t.Registry.Now(), event)
	if outcome == toolsets.Full {
		err = &Conflict{Message: fmt.Sprintf("there are %d added tool sets already; remove one", toolsets.MaxAdded)}
	}
	return outcome, err
}

func setFromFileError(name string) error {
	return &Conflict{Message: fmt.Sprintf("the tool set %q comes from the config file; change it there", name)}
}
