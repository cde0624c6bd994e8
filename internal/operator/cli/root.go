// Package cli holds the commands of the breakwater program.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/operator/admin"
)

// exit ends a command that has said all there is to say with a code.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Run runs a command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if code, silent := errors.AsType[exit](err); silent || err == nil {
		return int(code)
	}
	if fmt.Fprintln(stderr, "breakwater:", err); slices.Contains(args, "--check") {
		return 3 // its 1 means degraded
	}
	return 1
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "breakwater",
		Short:         "An MCP gateway that keeps calls working when servers restart, hang or fail",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	add := func(title string, g *remote, commands ...*cobra.Command) {
		if !root.ContainsGroup(title) {
			root.AddGroup(&cobra.Group{ID: title, Title: title})
		}
		for _, command := range commands {
			if command.GroupID = title; g != nil {
				command.Flags().StringVar(&g.flag, "url", "", "the gateway (default $BREAKWATER_URL, or http://127.0.0.1:8080)")
			}
			if check := command.Args; check != nil {
				command.Args = func(cmd *cobra.Command, args []string) error { return usageError(cmd, check(cmd, args)) }
			}
			root.AddCommand(command)
		}
	}
	g := new(remote)
	add("Run:", nil, serveCommand(), tickCommand(), bridgeCommand(), checkCommand(), doctorCommand(), keygenCommand())
	add("Look at a gateway:", g, statusCommand(g), logsCommand(g), toolsCommand(g), callCommand(g), sessionsCommand(g))
	add("Change its upstreams:", g, addCommand(g), importCommand(g), removeCommand(g))
	for _, action := range admin.Actions() {
		add("Change its upstreams:", g, actionCommand(g, action))
	}
	add("Keep its state:", g, exportCommand(g), restoreCommand(g), resealCommand(g))
	root.AddCommand(versionCommand())
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())
}
