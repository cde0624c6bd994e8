package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/internal/upstream/toolsets"
)

func (s *Backups) exportToolSets(ctx context.Context) (map[string]json.RawMessage, error) {
	if err := s.Registry.Sets.Sync(ctx); err != nil {
		return nil, err
	}
	saved := map[string]json.RawMessage{}
	for _, set := range s.Registry.Sets.All() {
		if json.Valid([]byte(set.Stored)) {
			saved[set.Name] = json.RawMessage(set.Stored)
		}
	}
	return saved, nil
}

func checkToolSets(saved map[string]json.RawMessage) error {
	for name, definition := range saved {
		if err := toolsets.Decode(name, string(definition)).Err; err != nil {
			return &config.FieldError{Field: "toolsets", Message: fmt.Sprintf("tool set %.80q: %v", name, err)}
		}
	}
	return nil
}

func (r *restorer) toolSets(ctx context.Context, saved map[string]json.RawMessage) error {
	if err := r.Registry.Sets.Sync(ctx); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(saved)) {
		old := r.Registry.Sets.Find(name)
		err := r.restoreItems(name, item{
			name: "tool set", inBackup: true, applies: old.ToolSet == nil || old.Stored != "", inStore: old.Stored != "",
			restore: func(state.Event) error {
				_, err := r.ToolSets.define(ctx, name, string(saved[name]), "restored")
				return err
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}
