package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/admin"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/oauth"
)

// awaitLogin has a person approve a login, and returns the upstream's health afterwards.
func awaitLogin(cmd *cobra.Command, u admin.Upstream, browse bool) (health.Entry, error) {
	ctx := cmd.Context()
	fmt.Fprintf(cmd.ErrOrStderr(), "Approve the sign-in to %s here, within 30 minutes:\n\n  %s\n\n", plain(u.Name), plain(u.URL))
	if browse {
		openBrowser(ctx, u.URL)
	}
	const patience = 20 // polls in a row that may fail, as in a deploy
	for failures := 0; ; {
		if err := fleet.Sleep(ctx, 500*time.Millisecond); err != nil {
			return u.Entry, err
		}
		progress, err := fetch[oauth.Progress](ctx, request{method: http.MethodGet, path: []string{"admin", "logins", string(u.FlowID)}})
		switch failures++; {
		case err != nil && failures == patience:
			return u.Entry, err
		case err != nil:
		case progress.Status == oauth.Pending:
			failures = 0
		case progress.Status == oauth.Done:
			return fetch[health.Entry](ctx, request{method: http.MethodGet, path: []string{"health", u.Name}})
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

func resealCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reseal",
		Short: "Encrypt all stored secrets with the first key, so that the others can be dropped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			done, err := fetch[admin.Resealed](cmd.Context(), request{method: http.MethodPost, path: []string{"admin", "reseal"}})
			if err != nil {
				return err
			}
			if fmt.Fprintln(cmd.OutOrStdout(), "resealed:", done.Count); len(done.Unreadable) > 0 {
				return fmt.Errorf("no key opens the secrets of %s", plain(strings.Join(done.Unreadable, ", ")))
			}
			return nil
		},
	}
}
