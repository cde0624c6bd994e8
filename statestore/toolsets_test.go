package statestore

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/upstream/state"
	"example.com/breakwater/internal/upstream/toolsets"
)

func (f *fixture) defineSet(name, definition string) toolsets.Outcome {
	outcome, err := f.ToolSets().Define(f.t.Context(), name, definition, f.now, state.Event{Type: state.ToolSetChanged, Message: definition})
	require.NoError(f.t, err)
	return outcome
}

var toolSetContract = map[string]func(*testing.T, *fixture){
	"each change of a tool set is an event and a new revision": func(t *testing.T, f *fixture) {
		read := func(known string) (sets state.Definitions) {
			batch := f.Batch()
			batch.ReadToolSets(known, func(d state.Definitions, err error) {
				require.NoError(t, err)
				sets = d
			})
			batch.Send(t.Context())
			return sets
		}
		require.Equal(t, []toolsets.Outcome{toolsets.Added, toolsets.Unchanged, toolsets.Replaced}, []toolsets.Outcome{f.defineSet("a", "1"), f.defineSet("a", "1"), f.defineSet("a", "2")})
		before := read("")
		require.Equal(t, map[string]string{"a": "2"}, before.Stored)
		require.Nil(t, read(before.Revision).Stored)
		require.Equal(t, []toolsets.Outcome{toolsets.Removed, toolsets.Unchanged}, []toolsets.Outcome{f.defineSet("a", ""), f.defineSet("a", "")})
		require.NotEqual(t, before.Revision, read(before.Revision).Revision)
		require.Len(t, f.messages(state.Range{Limit: 9}), 3)
	},
	"the number of tool sets is bounded": func(t *testing.T, f *fixture) {
		var fields []string
		for i := range toolsets.MaxAdded - 1 {
			fields = append(fields, fmt.Sprint("s", i), "1")
		}
		require.NoError(t, f.server.Client.HSet(t.Context(), f.keys.toolSets(), fields).Err())
		require.Equal(t, []toolsets.Outcome{toolsets.Added, toolsets.Full, toolsets.Replaced}, []toolsets.Outcome{f.defineSet("a", "1"), f.defineSet("b", "1"), f.defineSet("a", "2")})
	},
}
