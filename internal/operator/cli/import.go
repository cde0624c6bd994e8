package cli

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
)

func importCommand(g *remote) *cobra.Command {
	approve := false
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Add the HTTP servers of an editor's config file",
		Long: `Add the HTTP servers of an editor's config file. Its variables are expanded on this machine.

Names that the gateway already has are skipped, so the command can be run again.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.LoadPortable(args[0])
			if err == nil {
				err = g.locate(cmd.Context())
			}
			if err == nil && len(cfg.Upstreams) == 0 {
				err = errors.New(args[0] + " has no servers")
			}
			if err != nil {
				return err
			}
			var rows []row
			defer func() {
				out := screenOf(cmd.OutOrStdout())
				out.table(rows...)
				for _, text := range cfg.Warnings {
					out.line(warning, text)
				}
			}()
			for _, u := range cfg.Upstreams {
				outcome, stop := g.importOne(cmd.Context(), u, cfg.Definitions[u.Name], approve)
				if stop != nil {
					return stop
				}
				rows = append(rows, outcome)
				if outcome.severity == bad && outcome.cells[1] == notAdded {
					err = exit(1)
				}
				if filter := u.Tools.String(); filter != "" {
					rows = append(rows, row{neutral, []string{u.Name, "Tools", filter}})
				}
				if u.Warning != "" {
					rows = append(rows, row{warning, []string{u.Name, "Note", u.Warning}})
				}
			}
			return err
		},
	}
	command.Flags().BoolVar(&approve, "approve", false, approveHelp)
	return command
}

const notAdded = "Not added"

// importOne adds an upstream and describes the outcome. It returns an error only if the whole import should stop.
func (g *remote) importOne(ctx context.Context, u config.Upstream, d config.Definition, approve bool) (row, error) {
	switch {
	case u.Bridged != nil, u.Problem != "" && u.StartupMode == config.Disabled:
		return row{warning, []string{u.Name, "Skipped", u.Problem}}, nil
	case u.Problem != "":
		return row{bad, []string{u.Name, notAdded, u.Problem}}, nil
	case g.serves(u.URL):
		return row{neutral, []string{u.Name, "Skipped", "it is this gateway"}}, nil
	}
	delete(d, "startup_mode")
	if approve {
		d["startup_mode"] = quoted(string(u.StartupMode))
	}
	added, err := g.add(ctx, u.Name, d)
	if err == nil && !approve && u.StartupMode == config.Disabled { // added first, so that enabling it later quarantines it
		added, err = fetch[admin.Upstream](ctx, g, post(nil, "admin", "upstreams", u.Name, "disable"))
	}
	switch {
	case err == nil:
		return rowOf(added.Entry), nil
	case isRefusal(err, http.StatusConflict):
		return row{neutral, []string{u.Name, "Skipped", err.Error()}}, nil
	case isRefusal(err, http.StatusBadRequest, http.StatusRequestEntityTooLarge):
		return row{bad, []string{u.Name, notAdded, err.Error()}}, nil
	default:
		return row{}, err
	}
}

// serves reports whether an address is one of the gateway's MCP routes, as in an editor that already uses the gateway.
func (g *remote) serves(address string) bool {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(u.Path, strings.TrimSuffix(g.url.Path, "/")+"/mcp") {
		return false
	}
	local := config.Loopback(u.Hostname()) && config.Loopback(g.url.Hostname()) && u.Port() == g.url.Port()
	return local || config.OriginOf(u) == config.OriginOf(g.url)
}
