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
		Short: "Add the HTTP servers of an editor's config file, with its variables read here",
		Long: `Add the HTTP servers of an editor's config file, with its variables read here.

Names that the gateway has already are left alone, so it can be run again.`,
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
			defer func() { screenOf(cmd.OutOrStdout()).table(rows...) }()
			for _, u := range cfg.Upstreams {
				outcome, stop := g.importOne(cmd.Context(), u, cfg.Definitions[u.Name], approve)
				if stop != nil {
					return stop
				}
				if rows = append(rows, outcome); outcome.tone == bad && outcome.cells[1] == notAdded {
					err = exit(1)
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

// importOne says what became of an upstream. Its error is one that every other would meet too.
func (g *remote) importOne(ctx context.Context, u config.Upstream, d config.Definition, approve bool) (row, error) {
	switch {
	case u.Bridged != nil:
		return row{warning, []string{u.Name, "Skipped", u.Problem}}, nil
	case u.Problem != "":
		return row{bad, []string{u.Name, notAdded, u.Problem}}, nil
	case g.serves(u.URL):
		return row{aside, []string{u.Name, "Skipped", "it is this gateway"}}, nil
	}
	if delete(d, "startup_mode"); approve {
		d["startup_mode"] = quoted(string(u.StartupMode))
	}
	added, err := g.add(ctx, u.Name, d)
	if err == nil && !approve && u.StartupMode == config.Disabled { // so that enabling it leads to its quarantine
		added, err = fetch[admin.Upstream](ctx, g, post(nil, "admin", "upstreams", u.Name, "disable"))
	}
	switch refused, _ := errors.AsType[*refusal](err); {
	case err == nil:
		return rowOf(added.Entry), nil
	case refused != nil && refused.status == http.StatusConflict:
		return row{aside, []string{u.Name, "Skipped", refused.message}}, nil
	case refused != nil && (refused.status == http.StatusBadRequest || refused.status == http.StatusRequestEntityTooLarge):
		return row{bad, []string{u.Name, notAdded, refused.message}}, nil
	default:
		return row{}, err
	}
}

// serves reports whether an address is one of the gateway's own, as in an editor that already uses it.
func (g *remote) serves(address string) bool {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(u.Path, strings.TrimSuffix(g.url.Path, "/")+"/mcp") {
		return false
	}
	local := config.Loopback(u.Hostname()) && config.Loopback(g.url.Hostname()) && u.Port() == g.url.Port()
	return local || config.OriginOf(u) == config.OriginOf(g.url)
}
