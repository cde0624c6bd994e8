package testkit

import (
	"os/exec"
	"testing"
)

// Browser returns the command line of a headless Chromium that can reach only loopback, or skips the test.
func Browser(tb testing.TB) []string {
	tb.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return []string{
				path, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server", "--disable-quic",
				"--disable-background-networking", "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
			}
		}
	}
	Skip(tb, "chromium is not on PATH")
	return nil
}
