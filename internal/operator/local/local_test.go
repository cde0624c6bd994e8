package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
)

func TestKeyIsMadeOnceAndNeverReplaced(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(dir, "secret.key")
	_, err := keyIn(dir)
	require.NoError(t, err)
	first, err := os.ReadFile(path)
	require.NoError(t, err)
	second, err := createKey(path) // as by a process that has started at the same moment
	require.NoError(t, err)
	require.Equal(t, first, second)

	require.NoError(t, os.WriteFile(path, []byte("damaged"), 0o600))
	_, err = keyIn(dir)
	require.ErrorContains(t, err, path)
}

func TestStateBelongsToThePlaceOfItsConfig(t *testing.T) {
	nameFor := func(path, text string) string {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return stateName(config.Source(path))
	}
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	name := nameFor(filepath.Join(dir, "mcp.json"), "one")
	require.Equal(t, name, nameFor(filepath.Join(link, "mcp.json"), "edited"))
	require.NotEqual(t, name, nameFor(filepath.Join(t.TempDir(), "mcp.json"), "one"))
}
