package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/admin"
)

var actionHelp = map[admin.Action]string{
	"enable":           "Put an upstream back in service, and clear its counters",
	"disable":          "Refuse an upstream's calls, and stop checking it",
	"lazy":             "Leave an upstream alone until it is called",
	"quarantine":       "Refuse an upstream's calls until it is approved",
	"approve":          "Lift an upstream's quarantine",
	admin.Restart:      "Reset an upstream's circuit, reconnect and check it now",
	admin.RefreshTools: "List an upstream now",
	admin.Login:        "Sign in to an upstream, in the browser",
	admin.Logout:       "Drop an upstream's tokens",
	admin.Reregister:   "Register with an upstream's issuer anew, and sign in",
}

func actionCommand(action admin.Action) *cobra.Command {
	noBrowser := false
	command := &cobra.Command{
		Use:   string(action) + " NAME",
		Short: actionHelp[action],
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			upstream, err := fetch[admin.Upstream](cmd.Context(), request{method: http.MethodPost, path: []string{"admin", "upstreams", args[0], string(action)}})
			if err == nil && upstream.URL != "" {
				upstream.Entry, err = awaitLogin(cmd, upstream, !noBrowser)
			}
			if err != nil {
				return err
			}
			return printEntry(cmd.OutOrStdout(), upstream.Entry)
		},
	}
	if action == admin.Login || action == admin.Reregister {
		command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to open")
	}
	return command
}
