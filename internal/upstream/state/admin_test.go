package state

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.SeededMain(m) }

func TestOnlyApproveLiftsAQuarantine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		modes := rapid.SampledFrom([]config.StartupMode{config.Active, config.LazyLoading, config.Quarantined, config.Disabled})
		stored := Admin{State: Quarantined}
		for _, move := range rapid.SliceOfN(rapid.SampledFrom([]Move{Enable, Disable, Lazy, Quarantine, AutoDisable}), 1, 30).Draw(t, "moves") {
			from := stored.Effective(modes.Draw(t, "the file says"), "")
			to, err := from.After(move, time.Now())
			require.False(t, to.State.Serves())
			if err == nil && to.State != from.State {
				require.Contains(t, adminMoves[from.State], to.State)
				stored = to
			}
		}
	})
}

func TestConnectionMoves(t *testing.T) {
	all := []Connection{Disconnected, Connecting, Authenticating, Discovering, Ready, Unstable, Failed, NeedsReauth}
	reach := func(to Connection) []Connection {
		return slices.DeleteFunc(slices.Clone(all), func(from Connection) bool { return from == to || from.CheckMove(to) != nil })
	}
	require.Equal(t, []Connection{Discovering, Unstable}, reach(Ready))
	require.Equal(t, []Connection{Ready}, reach(Unstable))
	require.Equal(t, []Connection{Connecting, Authenticating, Discovering, Unstable}, reach(Failed))
	require.Len(t, reach(NeedsReauth), len(all)-1)
	require.Len(t, reach(Disconnected), len(all)-1)
}
