// Package cli holds the commands of the breakwater program.
package cli

import (
	"github.com/spf13/cobra"

	"example.com/breakwater/internal/admin"
)

// Root returns the program's command tree. The caller prints its error.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:           "breakwater",
		Short:         "An MCP gateway that keeps calls working when servers restart, hang or fail",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(serveCommand(), tickCommand(), checkCommand(), keygenCommand(), resealCommand(), statusCommand(), logsCommand())
	for _, action := range admin.Actions() {
		root.AddCommand(actionCommand(action))
	}
	return root
}
