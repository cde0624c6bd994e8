package toolsets

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream/state"
)

// store is a Batch that answers at once.
type store struct {
	state.Definitions
	err   error
	reads int
}

func (s *store) Send(context.Context) {}

func (s *store) ReadToolSets(_ string, done func(state.Definitions, error)) {
	s.reads++
	done(s.Definitions, s.err)
}

func TestDirectory(t *testing.T) {
	s := &store{Definitions: state.Definitions{Revision: "1", Stored: map[string]string{
		"both": `{"tools":["b/*"]}`, "added": `{"tools":["b/*"]}`, "later": `{"tools":["*/*"],"z_later_key":true}`,
	}}}
	d := &Directory{Reads: func() Batch { return s }, Now: testkit.NewClock().Now}
	d.Apply(map[string]*config.ToolSet{"both": {Name: "both", ReadOnly: true}})
	locate := func(name string) Set {
		set, err := d.Locate(t.Context(), name)
		require.NoError(t, err)
		return set
	}
	locate("both")
	require.NoError(t, d.SyncIfAny(t.Context()))
	require.Zero(t, s.reads, "the file's sets cost nothing")

	require.Len(t, locate("added").Tools, 1)
	require.True(t, locate("both").ReadOnly, "the file wins")
	require.Empty(t, locate("later").Tools)
	require.ErrorContains(t, locate("later").Err, "z_later_key")
	_, err := d.Locate(t.Context(), "other")
	require.Equal(t, UnknownError("other"), err)

	s.err = fleet.ErrStoreUnavailable
	_, err = d.Locate(t.Context(), "other")
	require.ErrorIs(t, err, fleet.ErrStoreUnavailable)
	locate("added")
}
