package session

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRootsAreSettledForOneUpstreamSessionOnly(t *testing.T) {
	require.False(t, Notes{}.AwaitsRoots("new"))
	settledLate := RootsPending().with(RootsSettled("old"))
	require.True(t, settledLate.AwaitsRoots("new"))
	require.False(t, settledLate.with(RootsSettled("new")).AwaitsRoots("new"))
}
