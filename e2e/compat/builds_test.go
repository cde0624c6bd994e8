//go:build compat

package compat

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/releasetest"
	"example.com/breakwater/internal/testing/testkit"
)

// repository is the root of the current tree, seen from this package.
const repository = "../.."

// build is a source tree, and the breakwater program that was compiled from it.
type build struct{ name, source, program string }

// These compile their build when it is first needed. releasedBuilds is indexed by commit.
var (
	currentBuild   func() (build, error)
	releasedBuilds = map[string]func() (build, error){}
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "breakwater-compat")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	currentBuild = sync.OnceValues(func() (build, error) {
		return compile("current", repository, filepath.Join(dir, "current"))
	})
	for _, commit := range releasetest.Commits {
		releasedBuilds[commit] = sync.OnceValues(func() (build, error) {
			source := filepath.Join(dir, commit)
			if err := releasetest.Extract(repository, commit, source); err != nil {
				return build{}, err
			}
			return compile(commit[:7], source, filepath.Join(dir, commit[:7]))
		})
	}
	m.Run()
}

// forEachRelease runs a test once for each release. It skips a release that is not in the history.
func forEachRelease(t *testing.T, test func(t *testing.T, release, current build)) {
	t.Helper()
	t.Parallel()
	for _, commit := range releasetest.Commits {
		t.Run(commit[:7], func(t *testing.T) {
			t.Parallel()
			release, err := releasedBuilds[commit]()
			if errors.Is(err, releasetest.ErrNoHistory) {
				testkit.Skip(t, err.Error())
			}
			require.NoError(t, err)
			current, err := currentBuild()
			require.NoError(t, err)
			test(t, release, current)
		})
	}
}

// inBothDirections runs a test twice for each release: with the release as the writer of some data, and as its reader.
func inBothDirections(t *testing.T, test func(t *testing.T, writer, reader build)) {
	t.Helper()
	forEachRelease(t, func(t *testing.T, release, current build) {
		t.Run("release writes", func(t *testing.T) {
			t.Parallel()
			test(t, release, current)
		})
		t.Run("current writes", func(t *testing.T) {
			t.Parallel()
			test(t, current, release)
		})
	})
}

func compile(name, source, program string) (build, error) {
	return build{name: name, source: source, program: program}, releasetest.Compile(source, program)
}

// run runs one breakwater command to its end, with no variables but env. It returns both output streams together.
func (b build) run(t *testing.T, env []string, args ...string) (output string, succeeded bool) {
	t.Helper()
	command := exec.CommandContext(t.Context(), b.program, args...)
	command.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, env...)
	combined, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	return string(combined), err == nil
}

// mustRun is run for a command that has to succeed.
func (b build) mustRun(t *testing.T, env []string, args ...string) string {
	t.Helper()
	output, succeeded := b.run(t, env, args...)
	require.True(t, succeeded, "`breakwater %s` of the %s build failed: %s", strings.Join(args, " "), b.name, output)
	return output
}
