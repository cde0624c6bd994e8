package bridge

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
)

func TestStartProblemNamesTheKey(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	problem := func(command, dir string) string {
		return startProblem(config.Bridged{Command: []string{command}, Dir: dir})
	}
	require.Empty(t, problem(self, dir))
	require.Contains(t, problem(self, filepath.Join(dir, "missing")), "its cwd")
	require.Contains(t, problem(self, self), "its cwd")
	require.Contains(t, problem("./missing", dir), `its command "./missing" is not on PATH`)
	line := problem(self+" --token hunter2", dir)
	require.Contains(t, line, "the rest in args")
	require.NotContains(t, line, "hunter2")
}
