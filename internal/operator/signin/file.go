package signin

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/oauth2"

	"example.com/breakwater/internal/atomicfile"
)

// path returns the file for this gateway's tokens. Each address has its own, so that a token goes only where it came from.
func (g Gateway) path() (string, error) {
	dir, err := os.UserConfigDir()
	digest := sha256.Sum256([]byte(g.base()))
	return filepath.Join(dir, "breakwater", "tokens", fmt.Sprintf("%x.json", digest[:8])), err
}

// load returns nil if there is no sign-in.
func (g Gateway) load() (token *oauth2.Token, _ error) {
	path, err := g.path()
	if err != nil {
		return nil, nil //nolint:nilerr // without a home directory, as in a container, nobody has signed in
	}
	text, err := os.ReadFile(path) //nolint:gosec // the user's own file
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && json.Unmarshal(text, &token) != nil {
		return nil, fmt.Errorf("%s is damaged; run `breakwater signin`", path)
	}
	return token, err
}

func (g Gateway) save(token *oauth2.Token) error {
	path, err := g.path()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return fmt.Errorf("save the sign-in: %w", err)
	}
	text, err := json.Marshal(token) //nolint:gosec // saving the token is the purpose
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}

func (g Gateway) remove() error {
	path, err := g.path()
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
