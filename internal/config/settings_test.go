package config

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// load reads the settings of an environment that has only the given pairs.
func load(t *testing.T, pairs ...string) (Settings, error) {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, envPrefix) {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(envPrefix+name, value)
	}
	return LoadSettings(func(...*string) error { return nil })
}

func TestSettings(t *testing.T) {
	t.Setenv("ADDR", "0.0.0.0:1")
	s, err := load(t, "KEY_PREFIX=", "SERVICE_HOST=10.0.0.1", "PORT=tcp://10.0.0.1:80")
	require.NoError(t, err)
	require.Equal(t, DefaultSettings(), s)

	s, err = load(t, "ALLOWED_ORIGINS=https://App.example:443/, http://b.example:81", "ALLOWED_HOSTS=A.example:8080", "LOG_LEVEL=WARN", "DRAIN_TIMEOUT=0")
	require.NoError(t, err)
	require.Equal(t, []string{"https://app.example", "http://b.example:81"}, s.AllowedOrigins)
	require.Equal(t, []string{"a.example"}, s.AllowedHosts)
	require.Equal(t, slog.LevelWarn, s.LogLevel)
	require.Equal(t, time.Duration(0), s.DrainTimeout)
}

func TestSizeIsReadAsGoDockerAndKubernetesWriteIt(t *testing.T) {
	for text, want := range map[string]int{"256MiB": 256 << 20, "256 mib": 256 << 20, "1Gi": 1 << 30, "256M": 256e6, "2GB": 2e9, "268435456": 256 << 20} {
		s, err := load(t, "MAX_BUFFERED="+text)
		require.NoError(t, err)
		require.Equal(t, want, s.MaxBuffered, text)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for pair, want := range map[string]string{
		"ADDR=8080":                 "BREAKWATER_ADDR: \"8080\" is not a host and port",
		"REDIS_MODE=clustr":         `did you mean "cluster"?`,
		"KEY_PREFIX=a{b}":           "BREAKWATER_KEY_PREFIX",
		"PUBLIC_URL=example.com":    "must begin with http://",
		"ALLOW_ANONYMOUS=maybe":     "BREAKWATER_ALLOW_ANONYMOUS",
		"ALLOWED_ORIGINS=a.example": "is not an origin",
		"ALLOWED_HOSTS=*.example":   "is not a host name",
		"MAX_BUFFERED=half":         `BREAKWATER_MAX_BUFFERED: "half" is not a size such as 256MiB`,
		"MAX_BUFFERED=256":          "a number without a unit is bytes",
		"MAX_BUFFERED=2000GiB":      "from 1MiB to 1024GiB",
		"DRAIN_TIMEOUT=30":          "needs a unit",
		"REDIS_URI=redis://a":       "did you mean BREAKWATER_REDIS_URL?",
	} {
		_, err := load(t, pair)
		require.ErrorContains(t, err, want)
	}
}

func TestExposed(t *testing.T) {
	for pair, want := range map[string]bool{
		"ADDR=127.0.0.1:1": false, "ADDR=[::1]:1": false, "ADDR=localhost:1": false, "PUBLIC_URL=http://localhost:1": false,
		"ADDR=:1": true, "ADDR=0.0.0.0:1": true, "ADDR=[::]:1": true, "ADDR=host.example:1": true, "PUBLIC_URL=https://a.example": true,
	} {
		s, err := load(t, pair)
		require.NoError(t, err)
		require.Equal(t, want, s.Exposed(), pair)
	}
}
