package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHistory(t *testing.T) {
	load := func(text string) (Config, error) { return Source("mcpServers: {}\n" + text).Load() }
	for text, want := range map[string]History{
		"": {Limit: 100_000}, "history: {limit: 0}": {},
		"history: {strict: crm/pay_*, arguments: ['*']}": {100_000, ToolPatterns{{"crm", "pay_*"}}, ToolPatterns{{"*", "*"}}},
		"history: {strict: ['${NOT_SET_ANYWHERE}/pay']}": {Limit: 100_000, Strict: ToolPatterns{{"*", "*"}}},
	} {
		cfg, err := load(text)
		require.NoError(t, err)
		require.Equal(t, want, cfg.History, text)
	}
	for text, want := range map[string]string{
		"history: {limit: -1}": "from 0 to 1000000", "history: {limit: 0, strict: a/b}": "cannot work", "history: {strict: [pay]}": "UPSTREAM/TOOL",
		"history: {argument: a/b}": `did you mean "arguments"`,
	} {
		_, err := load(text)
		require.ErrorContains(t, err, want, text)
	}
	cfg, err := load("history: {arguments: a/b}")
	require.NoError(t, err)
	require.ErrorContains(t, Settings{}.Check(cfg), "breakwater keygen")
}
