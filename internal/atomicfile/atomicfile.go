// Package atomicfile writes files that hold secrets, and that must never be seen half written.
package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Write leaves an earlier file in place until the new one is complete. Only its owner can read the new one.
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
