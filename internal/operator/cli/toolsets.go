package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
)

// setEdit holds the flags that change a tool set.
type setEdit struct {
	tools, add, drop []string
	readOnly, search bool
	instructions     string
}

func toolsetsCommand(g *remote) *cobra.Command {
	var edit setEdit
	remove := false
	command := &cobra.Command{
		Use:   "toolsets [NAME]",
		Short: "List the tool sets, or show, add, change or remove one",
		Example: "  breakwater toolsets support --tools 'docs/*,crm/get_*' --read-only\n  breakwater toolsets support --add 'wiki/search' --read-only=false\n" +
			"  breakwater toolsets support --remove",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, out := cmd.Context(), screenOf(cmd.OutOrStdout())
			edits := slices.ContainsFunc([]string{"tools", "add", "drop", "read-only", "search", "instructions"}, cmd.Flags().Changed)
			switch {
			case len(args) == 0 && (edits || remove):
				return errors.New("give the NAME of the set")
			case edits && remove:
				return errors.New("--remove cannot be combined with a change")
			case len(args) == 0:
				all, err := fetch[admin.ToolSetList](ctx, g, get("admin", "toolsets"))
				if err == nil {
					out.toolSets(all.ToolSets...)
				}
				return err
			case remove:
				_, err := g.send(ctx, del("admin", "toolsets", args[0]))
				if err == nil {
					out.line(good, "The tool set has been removed.")
				}
				return err
			}
			set, err := fetch[admin.ToolSet](ctx, g, get("admin", "toolsets", args[0]))
			if edits && (err == nil || isRefusal(err, http.StatusNotFound)) {
				set, err = g.putToolSet(cmd, args[0], set.ToolSet, edit)
			}
			if err == nil {
				out.toolSets(set)
				out.line(neutral, "Clients use "+g.at("mcp", "sets", set.Name).Redacted())
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&edit.tools, "tools", nil, "replace its patterns, each as `UPSTREAM/TOOL`")
	flags.StringSliceVar(&edit.add, "add", nil, "add these `PATTERNS`")
	flags.StringSliceVar(&edit.drop, "drop", nil, "take out these `PATTERNS`")
	flags.BoolVar(&edit.readOnly, "read-only", false, "keep only the tools that are marked read-only")
	flags.BoolVar(&edit.search, "search", false, "list three tools, which find and call the others")
	flags.StringVar(&edit.instructions, "instructions", "", "what the handshake tells a model about the set")
	flags.BoolVar(&remove, "remove", false, "remove the set")
	return command
}

// putToolSet stores a set, which may be new, with the changes that the flags ask for.
func (g *remote) putToolSet(cmd *cobra.Command, name string, old config.ToolSet, edit setEdit) (admin.ToolSet, error) {
	changed := cmd.Flags().Changed
	if !changed("tools") {
		for _, p := range old.Tools {
			edit.tools = append(edit.tools, p.String())
		}
	}
	for _, pattern := range edit.drop {
		if !slices.Contains(edit.tools, pattern) {
			return admin.ToolSet{}, fmt.Errorf("the set has no pattern %.200q", pattern)
		}
	}
	if old.Name == "" && len(edit.tools)+len(edit.add) == 0 {
		return admin.ToolSet{}, fmt.Errorf("there is no tool set called %.80q; to add it, give --tools", name)
	}
	tools := []string{}
	for _, pattern := range slices.Concat(edit.tools, edit.add) {
		if !slices.Contains(tools, pattern) && !slices.Contains(edit.drop, pattern) {
			tools = append(tools, pattern)
		}
	}
	body, err := json.Marshal(struct {
		Tools        []string `json:"tools"`
		ReadOnly     bool     `json:"read_only"`
		Search       bool     `json:"search"`
		Instructions string   `json:"instructions,omitempty"`
	}{
		Tools:        tools,
		ReadOnly:     pick(changed("read-only"), edit.readOnly, old.ReadOnly),
		Search:       pick(changed("search"), edit.search, old.Search),
		Instructions: pick(changed("instructions"), edit.instructions, old.Instructions),
	})
	if err != nil {
		return admin.ToolSet{}, err
	}
	return fetch[admin.ToolSet](cmd.Context(), g, request{method: http.MethodPut, path: []string{"admin", "toolsets", name}, body: body})
}

func (s screen) toolSets(sets ...admin.ToolSet) {
	if len(sets) == 0 {
		s.line(neutral, "There are none. Add one with: breakwater toolsets NAME --tools 'UPSTREAM/*'")
	}
	var rows []row
	for _, set := range sets {
		traits := []string{"from the " + pick(set.Source == "file", "file", "API")}
		if set.ReadOnly {
			traits = append(traits, "read-only")
		}
		if set.Search {
			traits = append(traits, "search")
		}
		rows = append(rows, row{good, []string{set.Name, strings.Join(traits, ", "), joinPatterns(set.Tools)}})
		if set.Unmatched != nil {
			rows = append(rows, row{warning, []string{set.Name, "no tool matches", joinPatterns(set.Unmatched)}})
		}
		if set.Problem != "" {
			rows = append(rows, row{bad, []string{set.Name, "cannot be read", set.Problem}})
		}
	}
	s.table(rows...)
}

func joinPatterns(patterns []config.Pattern) string { return strings.Trim(fmt.Sprint(patterns), "[]") }
