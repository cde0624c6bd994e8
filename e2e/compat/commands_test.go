//go:build compat

package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestCommandsAndFlagsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		released, kept := names{}, names{}
		walkHelp(t, release, released)
		walkHelp(t, current, kept)
		requireFound(t, released, 100, "breakwater serve", "breakwater completion bash", "breakwater status --json", "breakwater add -H VALUE")
		assertKept(t, "commands or flags", released, kept)
	})
}

var (
	// helpCommand matches a line such as "  serve   Run one instance".
	helpCommand = regexp.MustCompile(`^  ([a-z][a-z-]*) +[A-Z]`)
	// helpFlag matches a line such as "  -n, --limit int   how many". Its groups are both names, and the value's type.
	helpFlag = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)( \S+)?  `)
)

// walkHelp adds a command, its flags and all its subcommands, as --help lists them.
func walkHelp(t *testing.T, b build, found names, command ...string) {
	t.Helper()
	name := strings.Join(append([]string{"breakwater"}, command...), " ")
	found.add(name)
	_, help, _ := strings.Cut(b.mustRun(t, nil, slices.Concat(command, []string{"--help"})...), "Usage:\n")
	for line := range strings.Lines(help) {
		if flag := helpFlag.FindStringSubmatch(line); flag != nil {
			short, long, value := flag[1], flag[2], ""
			if flag[3] != "" {
				value = " VALUE"
			}
			found.add(name + " " + long + value)
			if short != "" {
				found.add(name + " " + short + value)
			}
		}
		if subcommand := helpCommand.FindStringSubmatch(line); subcommand != nil && subcommand[1] != "breakwater" {
			walkHelp(t, b, found, slices.Concat(command, subcommand[1:])...)
		}
	}
}
