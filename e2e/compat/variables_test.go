//go:build compat

package compat

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func TestVariablesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		released := namedVariables(t, release)
		requireFound(t, released, 19, "BREAKWATER_DRAIN_TIMEOUT", "BREAKWATER_VIEWER_TOKEN", "BREAKWATER_BRIDGE_TOKEN")
		require.Empty(t, released.without(effectiveVariables(t, release, released)), "these need an entry in variableProbes")
		assertKept(t, "variables", released, effectiveVariables(t, current, released))
	})
}

// namedVariables returns the variables that a build's code names, and those in the table of its manual.
func namedVariables(t *testing.T, b build) names {
	t.Helper()
	variables := b.findInLiterals(t, `BREAKWATER_[A-Z_]+`)
	for line := range strings.Lines(string(b.readFile(t, "docs/configuration.md"))) {
		firstCell := regexp.MustCompile("^\\| (`[A-Z_]+`(, )?)+ \\|").FindString(line)
		for _, name := range regexp.MustCompile(`[A-Z_]+`).FindAllString(firstCell, -1) {
			variables.add("BREAKWATER_" + name)
		}
	}
	return variables
}

// effectiveVariables returns those of the candidates that have an effect on a build.
func effectiveVariables(t *testing.T, b build, candidates names) names {
	t.Helper()
	effective := names{}
	for variable := range candidates {
		probe := variableProbes[variable]
		if probe == nil {
			probe = isValidated
		}
		if probe(t, b, variable) {
			effective.add(variable)
		}
	}
	return effective
}

// isValidated reports whether a build refuses a bad value of a variable. The empty
// value has to pass, since a build also refuses names that are close to one of its own.
func isValidated(t *testing.T, b build, variable string) bool {
	t.Helper()
	_, takesEmpty := b.run(t, []string{variable + "="}, "check", "mcpServers: {}")
	output, takesBad := b.run(t, []string{variable + "=//*"}, "check", "mcpServers: {}")
	return takesEmpty && !takesBad && strings.Contains(output, variable)
}

// variableProbes report whether a build uses a variable for which `breakwater check` takes any value.
var variableProbes = map[string]func(t *testing.T, b build, variable string) bool{
	"BREAKWATER_CONFIG": func(t *testing.T, b build, variable string) bool {
		_, succeeded := b.run(t, []string{variable + "=mcpServers: {}"}, "check")
		return succeeded
	},
	"BREAKWATER_REDIS_URL": func(t *testing.T, b build, variable string) bool {
		redis := redistest.Real(t)
		_, succeeded := b.run(t, []string{variable + "=" + redis.URL}, "tick")
		return succeeded && len(redis.Keys(t, "*")) > 0
	},
	"BREAKWATER_ADMIN_TOKEN":  tokenGuards("/admin/upstreams"),
	"BREAKWATER_VIEWER_TOKEN": tokenGuards("/metrics"),
	"BREAKWATER_CALLER_KEY": func(t *testing.T, b build, variable string) bool {
		g := b.serve(t, redistest.Real(t), "callers: {ci: {key: token}}\nmcpServers: {docs: {url: '"+mcptest.NewServer(t).URL+"'}}")
		_, succeeded := b.run(t, []string{variable + "=token"}, "call", "docs", "write", "--url", g.url)
		return succeeded
	},
	"BREAKWATER_BRIDGE_TOKEN": func(t *testing.T, b build, variable string) bool {
		address := nettest.Reserve(t)
		testkit.Start(t, []string{variable + "=token"}, b.program, "bridge", "--addr", address, "--sse", mcptest.NewServer(t).URL)
		nettest.Await(t, address)
		return needsToken(t, "http://"+address+"/mcp")
	},
}

func tokenGuards(path string) func(*testing.T, build, string) bool {
	return func(t *testing.T, b build, variable string) bool {
		return needsToken(t, b.serve(t, redistest.Real(t), "mcpServers: {}", variable+"=token").url+path)
	}
}

// needsToken reports whether a URL answers 401 unless it gets the bearer token "token".
func needsToken(t *testing.T, url string) bool {
	t.Helper()
	client := mcptest.NewClient(t, url)
	without, with := client.Do(http.MethodGet, ""), client.With("Authorization", "Bearer token").Do(http.MethodGet, "")
	return without.Status == http.StatusUnauthorized && with.Status != http.StatusUnauthorized
}
