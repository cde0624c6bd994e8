// Package releasetest builds earlier releases from the repository's history.
package releasetest

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Commits lists the commits that count as released, the oldest first. Add to it, and never remove one.
var Commits = []string{
	"4bcc840a01c1c27d8f969ff08c9d6c3c5ef23569",
}

// ErrNoHistory is the error of Extract in a shallow clone, or outside any repository.
var ErrNoHistory = errors.New("the repository's history lacks a released commit")

// Extract writes the files of a commit into dir.
func Extract(repository, commit, dir string) error {
	if _, err := RunTool(repository, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	archive, err := RunTool(repository, "git", "archive", "--format=zip", commit)
	if err != nil {
		return err
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// Compile builds the breakwater program of a source tree. With -trimpath the build cache serves a release wherever it has been extracted.
func Compile(source, program string) error {
	_, err := RunTool(source, "go", "build", "-trimpath", "-buildvcs=false", "-o", program, "./cmd/breakwater")
	return err
}

// RunTool runs git or go in dir, and returns its standard output.
func RunTool(dir, tool string, args ...string) ([]byte, error) {
	var stderr strings.Builder
	command := exec.Command(tool, args...) //nolint:noctx // a build outlives the test that asked for it first
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", tool, strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return output, nil
}
