package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/platform/cloud"
)

func checkCommand() *cobra.Command {
	var strict, lambda bool
	command := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Validate a config without contacting its upstreams, and list them",
		Long: `Validate a config without contacting its upstreams, and list them. FILE defaults to BREAKWATER_CONFIG.

It fails on a mistake, also on one that would affect only its own upstream. It warns of what may be
specific to this machine, such as an unset variable, of unknown keys, and of rules that name no upstream.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := config.LoadSettings(func(secrets ...*string) error {
				for _, value := range secrets {
					if strings.HasPrefix(*value, "arn:") {
						*value = secret.NewKey() // it only matters that the secret is set, so it is not fetched
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			source := cmp.Or(append(args, string(settings.Config))...)
			if source == "" {
				return errors.New("name a file, or set BREAKWATER_CONFIG")
			}
			settings.Lambda = lambda
			var cfg config.Config
			if lambda {
				cfg, err = config.LoadForLambda(source)
			} else {
				cfg, err = cloud.Load(cmd.Context(), config.Source(source))
			}
			if err == nil {
				err = settings.CheckStart(cfg)
			}
			if err != nil {
				return err
			}
			warnings := screenOf(cmd.OutOrStdout()).config(cfg)
			switch {
			case cfg.Mistakes != nil:
				return errors.New(sanitizeLines(strings.Join(cfg.Mistakes, "\n")))
			case strict && warnings > 0:
				return errors.New("--strict allows no warnings")
			case lambda:
				return checkReachFromLambda(cfg.Upstreams)
			}
			return nil
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "also fail on any warning")
	command.Flags().BoolVar(&lambda, "lambda", false, "read FILE as a function would: exposed, and without this machine's variables and files")
	return command
}

func checkReachFromLambda(upstreams []config.Upstream) error {
	var errs []error
	for _, u := range upstreams {
		if u.StartupMode == config.Disabled {
			continue
		}
		address, err := url.Parse(u.RedactedDefinition().Text("url"))
		switch {
		case u.NeedsOnlyBridge():
			errs = append(errs, fmt.Errorf("upstream %q: a function cannot run stdio or HTTP+SSE servers; put `breakwater bridge` in front of it", u.Name))
		case err == nil && config.Loopback(address.Hostname()):
			errs = append(errs, fmt.Errorf("upstream %q: a function cannot reach a server on this machine", u.Name))
		}
	}
	return errors.Join(errs...)
}

// config lists a config's upstreams and what is wrong with it, and returns the number of warnings.
func (s screen) config(cfg config.Config) (warnings int) {
	var upstreams, notes []row
	for _, u := range cfg.Upstreams {
		upstreams = append(upstreams, upstreamRows(u)...)
	}
	if upstreams == nil {
		notes = append(notes, row{neutral, []string{"The config has no upstreams."}})
	}
	for _, text := range slices.Concat([]string{cfg.Problem}, cfg.Warnings, strayRules(cfg)) {
		if text != "" {
			notes = append(notes, row{warning, []string{text}})
		}
	}
	if slices.ContainsFunc(cfg.Upstreams, config.Upstream.NeedsOnlyBridge) {
		notes = append(notes, row{neutral, []string{"`breakwater local` runs stdio and HTTP+SSE servers by itself. With serve or on Lambda, each needs `breakwater bridge`."}})
	}
	s.table(upstreams...)
	s.table(notes...)
	for _, r := range slices.Concat(upstreams, notes) {
		if r.severity == warning {
			warnings++
		}
	}
	return warnings
}

func upstreamRows(u config.Upstream) []row {
	mark, text := good, u.RedactedDefinition().Text("url")
	switch {
	case u.NeedsOnlyBridge() && u.RunsProcess():
		text = "stdio: " + u.Bridged.Shown
	case u.NeedsOnlyBridge():
		text = "HTTP+SSE: " + text
	case u.Problem != "":
		mark, text = warning, u.Problem
	}
	rows := []row{{mark, []string{u.Name, string(u.StartupMode), text}}}
	if filter := u.Tools.String(); filter != "" {
		rows = append(rows, row{neutral, []string{u.Name, "tools", filter}})
	}
	if u.Warning != "" {
		rows = append(rows, row{warning, []string{u.Name, "", u.Warning}})
	}
	return rows
}

// strayRules describes the patterns of tool sets and of the history, and the callers' and groups' rules, that name no upstream of the config.
func strayRules(cfg config.Config) (warnings []string) {
	var names []string
	for _, u := range cfg.Upstreams {
		names = append(names, u.Name)
	}
	check := func(owner string, rules config.Rules) {
		for _, stray := range caller.StrayRules(rules, names) {
			warnings = append(warnings, fmt.Sprintf("%s: %s names no upstream of this config", owner, stray))
		}
	}
	for _, c := range cfg.Access.Callers {
		check(fmt.Sprintf("caller %q", c.Name), c.Rules)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.ToolSets)) {
		for _, stray := range caller.StrayPatterns(cfg.ToolSets[name].Tools, names) {
			warnings = append(warnings, fmt.Sprintf("tool set %q: %.200q names no upstream of this config", name, stray))
		}
	}
	for _, stray := range caller.StrayPatterns(slices.Concat(cfg.History.Strict, cfg.History.Arguments), names) {
		warnings = append(warnings, fmt.Sprintf("history: %.200q names no upstream of this config", stray))
	}
	for _, groups := range []config.Groups{cfg.Access.JWT.Groups, cfg.Access.SSO.Groups} {
		for _, group := range slices.Sorted(maps.Keys(groups)) {
			check(fmt.Sprintf("group %.80q", group), groups[group])
		}
	}
	return warnings
}
