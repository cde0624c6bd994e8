//go:build compat

package compat

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The release itself says which keys it knows, and which values it takes for them. The
// current build has to take the same documents. `breakwater check` contacts no upstream.

func TestConfigKeysAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		schema := release.readDocument(t, "docs/config.schema.json")
		words := parserWords(t, release)
		for _, block := range configBlocks {
			t.Run(block.name, func(t *testing.T) {
				t.Parallel()
				properties := block.properties(schema)
				keys := block.knownKeys(t, release, words)
				for key := range properties {
					keys.add(key)
				}
				requireFound(t, keys, 3, block.example)

				for _, key := range keys.sorted() {
					examples := block.acceptedExamples(t, release, key, asObject(properties[key]))
					require.NotEmpty(t, examples, "the release takes none of sampleConfigValues for %q; add one", key)
					for _, example := range examples {
						assertStillAccepted(t, current, example)
					}
					assertStillRead(t, release, current, block, key)
				}
			})
		}
	})
}

func TestConfigLayoutsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		for name, document := range map[string]string{
			"servers":        `{"servers": {"docs": {"url": "http://127.0.0.1/mcp"}}}`,
			"mcp.servers":    `{"mcp": {"servers": {"docs": {"url": "http://127.0.0.1/mcp"}}}}`,
			"a list":         `{"mcpServers": [{"name": "docs", "url": "http://127.0.0.1/mcp"}]}`,
			"serverUrl only": `{"mcpServers": {"docs": {"serverUrl": "http://127.0.0.1/mcp"}}}`,
			"httpUrl only":   `{"mcpServers": {"docs": {"httpUrl": "http://127.0.0.1/mcp"}}}`,
			"comments":       `{"mcpServers": {"docs": {"url": "http://127.0.0.1/mcp"}, /* no more */}}`,
			"YAML anchors":   "x-shared: &shared {url: 'http://127.0.0.1/mcp'}\nmcpServers: {docs: *shared}",
		} {
			assertStillAccepted(t, current, configExample{name, document, release.mustRun(t, nil, "check", document)})
		}
	})
}

// startupMode finds the mode of the upstream "docs" in the output of `breakwater check`.
var startupMode = regexp.MustCompile(`docs +(active|lazy_loading|quarantined|disabled)\b`)

// assertStillAccepted also compares the startup mode, so that a key such as "disabled" cannot become ignored unnoticed.
func assertStillAccepted(t *testing.T, current build, example configExample) {
	t.Helper()
	output, accepted := current.run(t, nil, "check", example.document)
	if !accepted {
		t.Errorf("the released config key has gone: %s\n%s", example.name, output)
		return
	}
	mode := func(output string) []string { return strings.Fields(startupMode.FindString(output)) }
	assert.Equal(t, mode(example.releaseOutput), mode(output), "the released config key has lost its meaning: %s", example.name)
}

// assertStillRead checks that the current build does not just ignore a key that the release reads.
// A build that reads a key refuses a value that no key takes.
func assertStillRead(t *testing.T, release, current build, block configBlock, key string) {
	t.Helper()
	document := block.set(t, block.documents[0], key, `[[0]]`)
	if _, ignoredBefore := release.run(t, nil, "check", document); ignoredBefore {
		return
	}
	if _, ignoredNow := current.run(t, nil, "check", document); ignoredNow {
		t.Errorf("the released config key is now ignored: %s%s", block.path, key)
	}
}

// parserWords returns every word that the release's config parser has as a string, and so may know as a key.
// That parser is in whichever packages spell out "mcpServers".
func parserWords(t *testing.T, release build) names {
	t.Helper()
	words, keyLike := names{}, regexp.MustCompile(`^[A-Za-z$][\w.]+$`)
	for _, literals := range release.literalsByPackage(t) {
		if !literals["mcpServers"] {
			continue
		}
		for literal := range literals {
			if keyLike.MatchString(literal) {
				words.add(literal[strings.LastIndex(literal, ".")+1:]) // the key in "oauth.clientId"
			}
		}
	}
	delete(words, "")
	return words
}
