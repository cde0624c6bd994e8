package statestore

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The compiler cannot check the names of scripts, so this test does.
func TestEveryScriptThatIsNamedExistsAndEveryScriptIsUsed(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	used, literal := map[scriptName]bool{}, regexp.MustCompile(`"(\w+/\w+)",`)
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range literal.FindAllSubmatch(source, -1) {
			used[scriptName(match[1])] = true
		}
	}
	embedded := slices.DeleteFunc(slices.Collect(maps.Keys(scripts)), func(name scriptName) bool { return path.Base(string(name)) == "common" })
	require.ElementsMatch(t, embedded, slices.Collect(maps.Keys(used)))
}
