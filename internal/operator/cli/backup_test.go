package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLargeBackupIsSentInParts(t *testing.T) {
	const backup = `{"format":1,"upstreams":[{}],"callers":[{"a":1},{"b":2},{"c":3}]}`
	require.Equal(t, [][]byte{
		[]byte(`{"format":1,"upstreams":[{}]}`),
		[]byte(`{"format":1,"upstreams":[],"callers":[{"a":1},{"b":2}]}`),
		[]byte(`{"format":1,"upstreams":[],"callers":[{"c":3}]}`),
	}, partsOf([]byte(backup), 10))
	require.Len(t, partsOf([]byte(backup), 100), 1)
	require.Len(t, partsOf([]byte(backup[:len(backup)-5]), 10), 1, "a backup that was cut short must be refused whole")
}
