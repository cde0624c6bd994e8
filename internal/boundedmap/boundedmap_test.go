package boundedmap

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMapKeepsTheLatestEntriesAndDropsTheOldest(t *testing.T) {
	var m Map[int, int]
	const last = 2 * Kept
	for key := range last + 1 {
		m.Put(key, -key)
	}
	for key := range last + 1 {
		value, ok := m.Get(key)
		require.Equal(t, key >= last-Kept, ok, key)
		if ok {
			require.Equal(t, -key, value)
		}
	}
}
