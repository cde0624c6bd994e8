package statestore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/fleet/taskowner"
)

var taskContract = map[string]func(*testing.T, *fixture){
	"a task's record is replaced, and only its owner prolongs it": func(t *testing.T, f *fixture) {
		tasks := f.TaskOwners()
		require.NoError(t, tasks.Save(t.Context(), []taskowner.Record{{Key: "a", Owner: "bob", Lifetime: time.Minute}}))
		require.NoError(t, tasks.Save(t.Context(), []taskowner.Record{
			{Key: "a", Owner: "ada", Lifetime: time.Minute}, {Key: "b", Owner: "bob", Lifetime: time.Minute}, {Key: "c", Owner: "ada", Lifetime: 9 * time.Hour},
		}))
		owners, err := tasks.Read(t.Context(), []taskowner.Key{"a", "b", "c", "none"}, "ada", time.Hour)
		require.NoError(t, err)
		require.Equal(t, []session.Caller{"ada", "bob", "ada", ""}, owners)
		for key, hours := range map[taskowner.Key]float64{"a": 1, "b": 0, "c": 9} {
			require.InDelta(t, hours, f.server.Client.TTL(t.Context(), f.keys.taskOwner(key)[0]).Val().Hours(), 0.1, key)
		}
	},
}
