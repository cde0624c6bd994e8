// Package atomicfile writes files that hold secrets, and that must never be seen half written.
package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Write creates or replaces a file that only its owner can read. An existing file stays in place until the new one is complete.
func Write(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".breakwater-")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(file.Name()) }() // does nothing after the rename
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
