package local

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"example.com/breakwater/internal/config"
)

// statePath returns the file in which the embedded store is saved. Each config has its own, so that two can run
// at once, and so that disabling an upstream in one does not disable its namesake in the other.
func statePath(settings config.Settings) (path string, err error) {
	dir := settings.StateDir
	if dir == "" {
		if dir, err = userStateDir(); err != nil {
			return "", err
		}
		dir = filepath.Join(dir, "breakwater")
	}
	return filepath.Join(dir, stateName(settings.Config)+".state"), nil
}

// stateName depends on where a config is, and not on what it says, so that editing it loses nothing.
func stateName(source config.Source) string {
	name, place := "config", source.String()
	if info, err := os.Stat(string(source)); err == nil && info.Mode().IsRegular() {
		name, place = filepath.Base(place), realPath(place)
	}
	digest := sha256.Sum256([]byte(place))
	return fmt.Sprintf("%.40s-%x", name, digest[:6])
}

// realPath returns an absolute path, with the links in its directory resolved. A link to the file
// itself is not followed, since dotfile managers point it elsewhere with each edit.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	return path
}

func hasSavedState(settings config.Settings) bool {
	path, err := statePath(settings)
	if settings.Config == "" || err != nil {
		return false
	}
	_, err = os.Stat(path)
	return err == nil
}

func userStateDir() (string, error) {
	switch dir := os.Getenv("XDG_STATE_HOME"); {
	case filepath.IsAbs(dir):
		return dir, nil
	case runtime.GOOS == "windows":
		return os.UserCacheDir() // %LocalAppData%
	case runtime.GOOS == "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
