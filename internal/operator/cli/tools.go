package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/protocol/mend"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

func toolsCommand(g *remote) *cobra.Command {
	asJSON, client := false, admin.PreviewQuery{}
	command := &cobra.Command{
		Use:   "tools [NAME]",
		Short: "List the tools and their flaws, and for one upstream show what awaits approval",
		Long: `List the tools and their flaws, and for one upstream show what awaits approval.

With --set, --search or --as, show instead what a client would get on /mcp, and its size.`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			out := screenOf(cmd.OutOrStdout())
			if slices.ContainsFunc([]string{"set", "search", "as"}, cmd.Flags().Changed) {
				if len(args) > 0 {
					return errors.New("--set, --search and --as are about all upstreams; leave out NAME")
				}
				return g.preview(cmd.Context(), out, client, asJSON)
			}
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
			out.flaws(upstreams)
			if len(args) == 1 {
				out.instructions(upstreams[0])
				out.pending(upstreams[0])
			}
			return nil
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the whole definitions, by upstream")
	command.Flags().StringVar(&client.Set, "set", "", "show what a client of the tool set with this `NAME` gets")
	command.Flags().StringVar(&client.Search, "search", "", "show what find_tools returns for this `TEXT`")
	command.Flags().StringVar(&client.As, "as", "", "show what this `CALLER` gets: a name, a person's email, or group:NAME")
	return command
}

// preview shows what a client would get on /mcp.
func (g *remote) preview(ctx context.Context, out screen, client admin.PreviewQuery, asJSON bool) error {
	as, err := g.callerName(ctx, client.As)
	if err != nil {
		return err
	}
	r := get("admin", "tools")
	r.query = url.Values{"set": {client.Set}, "search": {client.Search}, "as": {as}}
	preview, err := fetch[admin.Preview](ctx, g, r)
	if err != nil {
		return err
	} else if asJSON {
		fmt.Fprintln(out, formatJSON(preview.Tools))
		return nil
	}
	var rows []row
	for _, tool := range gjson.ParseBytes(preview.Tools).Array() {
		mark := pick(tool.Get("annotations.readOnlyHint").Bool(), "read-only", "")
		rows = append(rows, row{pick(tool.Get("warning").Exists(), warning, good), []string{tool.Get("name").Str, mark, summaryOf(tool)}})
	}
	out.table(rows...)
	fmt.Fprintf(out, "%d %s, %.1f KB\n", len(rows), pick(len(rows) == 1, "tool", "tools"), float64(preview.Bytes)/1000)
	return nil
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
			name := tool.Get("name").Str
			rows = append(rows, row{markOfTool(u, name), []string{u.Name, name, summaryOf(tool)}})
		}
		if u.HiddenTools > 0 {
			rows = append(rows, row{neutral, []string{u.Name, fmt.Sprintf("(%d hidden)", u.HiddenTools), "by include_tools or exclude_tools"}})
		}
	}
	s.table(rows...)
}

// summaryOf returns the start of a tool's description.
func summaryOf(tool gjson.Result) string {
	line, _, _ := strings.Cut(strings.TrimSpace(tool.Get("description").Str), "\n")
	return fmt.Sprintf("%.100s", line)
}

func markOfTool(u admin.Upstream, name string) severity {
	isLeftOut := func(f catalogue.Flaw) bool {
		return f.Kind == catalogue.Tools && f.Name == name && f.Outcome == mend.LeftOut
	}
	awaitsApproval := func(c catalogue.Change) bool { return c.Name == name }
	switch {
	case slices.ContainsFunc(u.Flaws, isLeftOut):
		return bad
	case slices.ContainsFunc(u.Pending, awaitsApproval):
		return warning
	case !u.State.Serves():
		return neutral
	default:
		return good
	}
}

// flaws names the definitions that /mcp mends or leaves out.
func (s screen) flaws(upstreams []admin.Upstream) {
	var rows []row
	for _, u := range upstreams {
		for _, flaw := range u.Flaws {
			mark, outcome := neutral, "left out"
			switch flaw.Outcome {
			case mend.Mended:
				outcome = "mended"
			case mend.LeftOut:
				mark = bad
			case mend.NeedsTask:
				flaw.Problem += "; use /mcp/" + u.Name
			}
			rows = append(rows, row{mark, []string{u.Name, fmt.Sprintf("%s %.100s", flaw.Kind.Noun(), flaw.Name), outcome + ": " + flaw.Problem}})
		}
	}
	if len(rows) > 0 {
		fmt.Fprint(s, "\nOn /mcp:\n")
		s.table(rows...)
	}
}

// instructions shows the upstream's instructions, unless they await approval, in which case pending shows them.
func (s screen) instructions(u admin.Upstream) {
	if u.Instructions != "" && !slices.ContainsFunc(u.Pending, catalogue.Change.IsInstructions) {
		fmt.Fprintf(s, "\nIts instructions:\n  %s\n", strings.Join(linesOfText(u.Instructions), "\n  "))
	}
}

// pending shows, as a diff, everything that an approval would accept.
func (s screen) pending(u admin.Upstream) {
	for _, change := range u.Pending {
		was, is := linesOf(change.Approved), linesOf(change.Current)
		heading, changed, added := sanitize(change.Name), "has changed", "is new"
		if change.IsInstructions() {
			was, is = linesOfText(gjson.GetBytes(change.Approved, "instructions").Str), linesOfText(gjson.GetBytes(change.Current, "instructions").Str)
			heading, changed, added = "Its instructions", "have changed", "are new"
		}
		if was == nil {
			changed = added
		}
		fmt.Fprintf(s, "\n%s %s:\n", heading, changed)
		s.diff(was, is)
	}
	if len(u.Pending) > 0 || u.State == state.Quarantined {
		fmt.Fprintf(s, "\nTo accept exactly these: breakwater approve %s --digest %s\n", sanitize(u.Name), sanitize(u.Digest))
	}
}

// diff prints the lines of both versions, and marks those that are removed or added.
func (s screen) diff(was, is []string) {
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

// linesOfText returns each line as a JSON string, in which hidden characters show.
func linesOfText(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, formatJSON([]byte(wire.Quote(strings.TrimSuffix(line, "\n")))))
	}
	return lines
}

func linesOf(definition []byte) []string {
	if !gjson.ParseBytes(definition).IsObject() {
		return nil
	}
	return strings.Split(formatJSON(definition), "\n")
}
