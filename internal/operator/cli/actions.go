package cli

import (
	"github.com/spf13/cobra"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/protocol/wire"
)

var actionHelp = map[admin.Action]string{
	"enable":           "Put an upstream back in service, and clear its counters",
	"disable":          "Refuse an upstream's calls, and stop checking it",
	"lazy":             "Leave an upstream alone until it is called",
	"quarantine":       "Refuse an upstream's calls until it is approved",
	"approve":          "Accept an upstream's tools, and lift its quarantine",
	admin.Restart:      "Reset an upstream's circuit, reconnect and check it now",
	admin.RefreshTools: "List an upstream now",
	admin.Login:        "Sign in to an upstream, in the browser",
	admin.Logout:       "Drop an upstream's tokens",
	admin.Reregister:   "Register with an upstream's issuer anew, and sign in",
}

func actionCommand(g *remote, action admin.Action) *cobra.Command {
	noBrowser, digest := false, ""
	command := &cobra.Command{
		Use:   string(action) + " NAME",
		Short: actionHelp[action],
		Args:  cobra.ExactArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			order := post(nil, "admin", "upstreams", args[0], string(action))
			if cmd.Flags().Changed("digest") { // an empty one is refused, and does not approve whatever is there
				order.body = []byte(wire.Object("digest", digest))
			}
			upstream, err := fetch[admin.Upstream](cmd.Context(), g, order)
			if err == nil && upstream.URL != "" {
				upstream.Entry, err = awaitLogin(cmd, g, upstream, !noBrowser)
			}
			if err == nil {
				screenOf(cmd.OutOrStdout()).entry(upstream.Entry)
			}
			return err
		},
	}
	switch action {
	case admin.Login, admin.Reregister:
		command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to open")
	case "approve":
		command.Flags().StringVar(&digest, "digest", "", "approve only the tools that the tools command has shown under this digest")
	default:
	}
	return command
}
