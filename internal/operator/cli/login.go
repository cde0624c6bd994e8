package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/upstream/oauth"
)

// awaitLogin has a person approve a login, and returns the upstream's health afterwards.
func awaitLogin(cmd *cobra.Command, g *remote, u admin.Upstream, browse bool) (health.Entry, error) {
	ctx := cmd.Context()
	fmt.Fprintf(cmd.ErrOrStderr(), "Approve the sign-in to %s here, within 30 minutes:\n\n  %s\n\n", plain(u.Name), plain(u.URL))
	if browse {
		openBrowser(ctx, u.URL)
	}
	const patience = 20 // polls in a row that may fail, as in a deploy
	for failures := 0; ; {
		if err := clock.Sleep(ctx, 500*time.Millisecond); err != nil {
			return u.Entry, err
		}
		progress, err := fetch[oauth.Progress](ctx, g, get("admin", "logins", string(u.FlowID)))
		switch failures++; {
		case err != nil && failures == patience:
			return u.Entry, err
		case err != nil:
		case progress.Status == oauth.Pending:
			failures = 0
		case progress.Status == oauth.Done:
			return fetch[health.Entry](ctx, g, get("health", u.Name))
		default:
			return u.Entry, errors.New(plain(cmp.Or(progress.Message, "the sign-in was not approved in time")))
		}
	}
}

// openBrowser does what it can, since the address has been printed. No shell sees it.
func openBrowser(ctx context.Context, address string) {
	if !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
		return
	}
	opener := map[string][]string{"darwin": {"open"}, "windows": {"rundll32", "url.dll,FileProtocolHandler"}}[runtime.GOOS]
	if chosen := os.Getenv("BROWSER"); chosen != "" || opener == nil {
		opener = []string{cmp.Or(chosen, "xdg-open")}
	}
	browser := exec.CommandContext(context.WithoutCancel(ctx), opener[0], append(opener[1:], address)...) //nolint:gosec // the user's own browser
	if browser.Start() == nil {
		_ = browser.Process.Release()
	}
}
