package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/breakwater/internal/fleet/secret"
)

// userKey returns the secret key in the user's config directory.
func userKey() (secret.Keyring, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return secret.Keyring{}, fmt.Errorf("find a place for the secret key: %w; set BREAKWATER_SECRET_KEY", err)
	}
	return keyIn(filepath.Join(dir, "breakwater"))
}

// keyIn returns the secret key that is kept in a directory, and creates it the first time.
func keyIn(dir string) (secret.Keyring, error) {
	path := filepath.Join(dir, "secret.key")
	text, err := os.ReadFile(path) //nolint:gosec // the user's own file
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createKey(path)
	}
	if err != nil {
		return secret.Keyring{}, fmt.Errorf("keep a secret key: %w; set BREAKWATER_SECRET_KEY", err)
	}
	ring, err := secret.Parse(string(text))
	if err != nil {
		return ring, fmt.Errorf("%s: %w", path, err)
	}
	return ring, nil
}

// createKey links a complete file into place, so that two processes that start together get the same key.
func createKey(path string) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	draft := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := os.WriteFile(draft, []byte(secret.NewKey()+"\n"), 0o600); err != nil {
		return nil, err
	}
	defer os.Remove(draft)
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path) //nolint:gosec // the user's own file
}
