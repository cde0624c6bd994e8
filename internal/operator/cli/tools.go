package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

func toolsCommand(g *remote) *cobra.Command {
	asJSON := false
	command := &cobra.Command{
		Use:   "tools [NAME]",
		Short: "List the tools, and for one upstream show those that await approval",
		Args:  cobra.MaximumNArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			out := screenOf(cmd.OutOrStdout())
			upstreams, err := g.catalogues(cmd.Context(), args)
			if err != nil {
				return err
			}
			if asJSON {
				all := config.Definition{}
				for _, u := range upstreams {
					all[u.Name] = u.Catalogue[catalogue.Tools]
				}
				fmt.Fprintln(out, formatJSON([]byte(all.String())))
				return nil
			}
			out.tools(upstreams)
			if len(args) == 1 {
				out.pending(upstreams[0])
			}
			return nil
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the whole definitions, by upstream")
	return command
}

// catalogues returns the named upstream, or all. It refreshes a named upstream that is quarantined, since no check lists its tools.
func (g *remote) catalogues(ctx context.Context, named []string) (upstreams []admin.Upstream, err error) {
	names := named
	if len(named) == 0 {
		all, err := fetch[health.Report](ctx, g, get("admin", "upstreams"))
		if err != nil {
			return nil, err
		}
		for _, e := range all.Upstreams {
			names = append(names, e.Name)
		}
	}
	for _, name := range names {
		u, err := fetch[admin.Upstream](ctx, g, get("admin", "upstreams", name))
		if err == nil && len(named) > 0 && u.State == state.Quarantined {
			u, err = fetch[admin.Upstream](ctx, g, post(nil, "admin", "upstreams", name, string(admin.RefreshTools)))
		}
		if err != nil {
			return nil, err
		}
		upstreams = append(upstreams, u)
	}
	return upstreams, nil
}

func (s screen) tools(upstreams []admin.Upstream) {
	var rows []row
	for _, u := range upstreams {
		tools := gjson.ParseBytes(u.Catalogue[catalogue.Tools]).Array()
		if len(tools) == 0 {
			rows = append(rows, row{severityOf(u.Health), []string{u.Name, "(no tools)", u.Health.Summary}})
		}
		for _, tool := range tools {
			name, mark := tool.Get("name").Str, good
			if slices.ContainsFunc(u.Pending, func(c catalogue.Change) bool { return c.Name == name }) {
				mark = warning
			} else if !u.State.Serves() {
				mark = neutral
			}
			about, _, _ := strings.Cut(strings.TrimSpace(tool.Get("description").Str), "\n")
			rows = append(rows, row{mark, []string{u.Name, name, fmt.Sprintf("%.100s", about)}})
		}
	}
	s.table(rows...)
}

// pending shows, as a diff, everything that an approval would accept.
func (s screen) pending(u admin.Upstream) {
	for _, change := range u.Pending {
		was, is := linesOf(change.Approved), linesOf(change.Current)
		heading := "has changed"
		if was == nil {
			heading = "is new"
		}
		fmt.Fprintf(s, "\n%s %s:\n", sanitize(change.Name), heading)
		for len(was) > 0 || len(is) > 0 {
			switch {
			case len(was) > 0 && len(is) > 0 && was[0] == is[0]:
				fmt.Fprintln(s, "  "+is[0])
				was, is = was[1:], is[1:]
			case len(was) > 0 && (len(was) > len(is) || !slices.Contains(is, was[0])):
				fmt.Fprintln(s, s.paint(bad, "- "+was[0]))
				was = was[1:]
			default:
				fmt.Fprintln(s, s.paint(good, "+ "+is[0]))
				is = is[1:]
			}
		}
	}
	if len(u.Pending) > 0 || u.State == state.Quarantined {
		fmt.Fprintf(s, "\nTo accept exactly these: breakwater approve %s --digest %s\n", sanitize(u.Name), sanitize(u.Digest))
	}
}

func linesOf(definition []byte) []string {
	if !gjson.ParseBytes(definition).IsObject() {
		return nil
	}
	return strings.Split(formatJSON(definition), "\n")
}
