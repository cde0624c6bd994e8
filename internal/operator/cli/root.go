// Package cli holds the commands of the breakwater program.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/operator/admin"
)

// release is set by the Makefile.
var release string

// exit is an error that sets the exit code and prints nothing more.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Program holds what is decided when the program is built.
type Program struct {
	// UsualRedis is where the local command looks for a Redis, or "" for nowhere.
	UsualRedis string
}

// Run runs a command line with the zero Program, whose local command looks for no Redis.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return Program{}.Run(ctx, args, stdin, stdout, stderr)
}

// Run runs a command line, and returns its exit code.
func (p Program) Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := p.newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if code, silent := errors.AsType[exit](err); silent || err == nil {
		return int(code)
	}
	fmt.Fprintln(stderr, "breakwater:", err)
	check, _ := command.Flags().GetBool("check") // false for a command without the flag
	// After a usage error, the flag may not have been parsed.
	if check || slices.Contains(args, "--check") {
		return 3 // with --check, 1 means degraded
	}
	return 1
}

// withoutReason lists the commands that take no --reason, since they make no change for the audit trail to explain.
var withoutReason = []string{"status", "logs", "calls", "audit", "tools", "call", "signin", "signout"}

func (p Program) newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "breakwater",
		Short:         "An MCP gateway that keeps calls working when servers restart, hang or fail",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	add := func(title string, g *remote, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			if g != nil {
				command.Flags().StringVar(&g.flag, "url", "", "the gateway (default $BREAKWATER_URL, or http://127.0.0.1:8080)")
			}
			if g != nil && !slices.Contains(withoutReason, command.Name()) {
				command.Flags().StringVar(&g.reason, "reason", "", "why, for the audit trail")
			}
			if check := command.Args; check != nil {
				command.Args = func(cmd *cobra.Command, args []string) error { return usageError(cmd, check(cmd, args)) }
			}
			root.AddCommand(command)
		}
	}
	g := new(remote)
	keygen := printCommand("keygen", "Print a new key, for BREAKWATER_SECRET_KEY, a token or a caller", secret.NewKey)
	add("Run:", nil, localCommand(p.UsualRedis), serveCommand(), tickCommand(), bridgeCommand(), checkCommand(), doctorCommand(), keygen)
	add("Inspect a gateway:", g, statusCommand(g), logsCommand(g), callsCommand(g), auditCommand(g), toolsCommand(g), callCommand(g), sessionsCommand(g))
	changes := []*cobra.Command{addCommand(g), importCommand(g), removeCommand(g)}
	for _, action := range admin.Actions() {
		changes = append(changes, actionCommand(g, action))
	}
	add("Change its upstreams:", g, changes...)
	add("Choose tools:", g, toolsetsCommand(g))
	add("People:", g, signinCommand(g), signoutCommand(g), callersCommand(g))
	add("Maintain its state:", g, exportCommand(g), restoreCommand(g), resealCommand(g))
	root.AddCommand(printCommand("version", "Print this program's version", func() string { return "breakwater version " + version() }))
	return root
}

// printCommand returns a command that takes no arguments and prints one line.
func printCommand(name, help string, line func() string) *cobra.Command {
	run := func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), line()) }
	return &cobra.Command{Use: name, Short: help, Args: cobra.NoArgs, Run: run}
}

func version() string {
	module := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, %s/%s)", cmp.Or(release, module, "unknown"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// withOptions returns a RunE that first reads the gateway's options from the environment.
func withOptions(run func(cmd *cobra.Command, args []string, o app.Options) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		o, err := app.OptionsFromEnvironment(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd, args, o)
	}
}

func usageError(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())
}
