package layertest

import (
	"context"
	"maps"
	"slices"

	"example.com/breakwater/internal/fleet/kept"
)

type keptGroup struct{ entries, answers map[string]string }

// keptCalls implements kept.Store. Nothing in it expires.
type keptCalls struct{ *Store }

// KeptCalls is the part of the store that holds the calls that may outlive their clients.
func (s *Store) KeptCalls() kept.Store { return keptCalls{s} }

// KeptTexts returns every entry and answer of the kept calls, as they are stored.
func (s *Store) KeptTexts() (texts []string) {
	s.locked(func() {
		for _, g := range s.kept {
			texts = slices.AppendSeq(slices.AppendSeq(texts, maps.Values(g.entries)), maps.Values(g.answers))
		}
	})
	return texts
}

func (s keptCalls) group(id string) keptGroup {
	if _, exists := s.kept[id]; !exists {
		s.kept[id] = keptGroup{map[string]string{}, map[string]string{}}
	}
	return s.kept[id]
}

func (s keptCalls) Swap(_ context.Context, group string, swap kept.Swap) (map[string]string, error) {
	return query(s.Store, func() (map[string]string, error) {
		switch g := s.group(group); {
		case g.entries[swap.Name] != swap.Seen, swap.OnlyFirst && len(g.entries) > 0:
			return maps.Clone(g.entries), nil
		case swap.Text == "":
			delete(g.entries, swap.Name)
			delete(g.answers, swap.Name)
		case swap.Answer != "":
			g.entries[swap.Name], g.answers[swap.Name] = swap.Text, swap.Answer
		default:
			g.entries[swap.Name] = swap.Text
		}
		return maps.Clone(s.group(group).entries), nil
	})
}

func (s keptCalls) Entries(_ context.Context, group string) (map[string]string, error) {
	return query(s.Store, func() (map[string]string, error) { return maps.Clone(s.group(group).entries), nil })
}

func (s keptCalls) Answer(_ context.Context, group, name string) (string, error) {
	return query(s.Store, func() (string, error) { return s.group(group).answers[name], nil })
}
