package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/oauth"
)

var actionHelp = map[admin.Action]string{
	"enable":           "Put an upstream back in service, and clear its counters",
	"disable":          "Refuse an upstream's calls, and stop checking it",
	"lazy":             "Check an upstream only while it is in use or failing",
	"quarantine":       "Refuse an upstream's calls until it is approved",
	"approve":          "Accept an upstream's tools, and lift its quarantine",
	admin.Restart:      "Reset an upstream's circuit, reconnect and check it now",
	admin.RefreshTools: "Fetch an upstream's listings now",
	admin.Login:        "Sign in to an upstream, in the browser",
	admin.Logout:       "Drop an upstream's tokens",
	admin.Reregister:   "Register with an upstream's issuer again, and sign in",
}

func actionCommand(g *remote, action admin.Action) *cobra.Command {
	noBrowser, digest, caller := false, "", ""
	command := &cobra.Command{
		Use:   string(action) + " NAME",
		Short: actionHelp[action],
		Args:  cobra.ExactArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			req := post(nil, "admin", "upstreams", args[0], string(action))
			if action == "enable" || action == "approve" {
				req = withFirstCheck(req)
			}
			if cmd.Flags().Changed("digest") { // an empty digest must be refused, and not approve the current tools
				req.body = []byte(wire.Object("digest", digest))
			}
			if cmd.Flags().Changed("caller") {
				req.query = url.Values{"caller": {caller}}
			}
			upstream, err := fetch[admin.Upstream](cmd.Context(), g, req)
			if err == nil && upstream.URL != "" {
				fmt.Fprintf(cmd.ErrOrStderr(), "Approve the sign-in to %s here, within 30 minutes:\n\n  %s\n\n", sanitize(upstream.Name), sanitize(upstream.URL))
				if !noBrowser {
					openBrowser(cmd.Context(), upstream.URL)
				}
				upstream.Entry, err = g.awaitLogin(cmd.Context(), upstream)
			}
			if err == nil {
				screenOf(cmd.OutOrStdout()).entry(upstream.Entry)
			}
			return err
		},
	}
	if action == admin.Login || action == admin.Reregister {
		command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to open")
	}
	if action == admin.Logout {
		command.Flags().StringVar(&caller, "caller", "", "drop the own account of the caller with this `NAME`, and not the operator's")
	}
	if action == "approve" {
		command.Flags().StringVar(&digest, "digest", "", "approve only if the tools still have this digest, which the tools command shows")
	}
	return command
}

// withFirstCheck has the gateway answer a request only once it has checked the upstream.
func withFirstCheck(req request) request {
	req.query = url.Values{"check": {"true"}}
	return req
}

// awaitLogin polls until the user has approved a sign-in, and returns the upstream's health afterwards.
func (g *remote) awaitLogin(ctx context.Context, u admin.Upstream) (health.Entry, error) {
	const maxFailures = 20 // polls in a row, which may fail during a deploy
	for failures := 0; ; {
		if err := clock.Sleep(ctx, 500*time.Millisecond); err != nil {
			return u.Entry, err
		}
		progress, err := fetch[oauth.Progress](ctx, g, get("admin", "logins", string(u.FlowID)))
		switch {
		case err != nil && failures+1 == maxFailures:
			return u.Entry, err
		case err != nil:
			failures++
		case progress.Status == oauth.Pending:
			failures = 0
		case progress.Status == oauth.Done:
			return fetch[health.Entry](ctx, g, get("health", u.Name))
		default:
			return u.Entry, errors.New(sanitize(cmp.Or(progress.Message, "the sign-in was not approved in time")))
		}
	}
}

// openBrowser ignores failures, since the address has been printed too. The address is never passed to a shell.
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
