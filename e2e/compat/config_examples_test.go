//go:build compat

package compat

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// configBlock is a place in the config file that holds keys.
type configBlock struct {
	name string
	// path leads to the block in a document, and ends with a dot unless it is the top level.
	path string
	// schema points at the block's part of docs/config.schema.json.
	schema string
	// documents are tried in turn as the surroundings of a key, since some keys need or exclude others.
	documents []string
	// example is a key that has to be found in the block.
	example string
}

const (
	withUpstream = `{"mcpServers":{"docs":{"url":"http://127.0.0.1/mcp"}}}`
	withCert     = `{"mcpServers":{"docs":{"url":"http://127.0.0.1/mcp"}},"defaults":{"client_cert":"cert.pem","client_key":"key.pem"}}`
	withClientID = `{"mcpServers":{"docs":{"url":"http://127.0.0.1/mcp","oauth":{"client_id":"a"}}}}`
	withOAuth    = `{"mcpServers":{"docs":{"url":"http://127.0.0.1/mcp","oauth":{"client_id":"a","client_secret":"b","token_url":"http://127.0.0.1/token"}}}}`
	withSigV4    = `{"mcpServers":{"docs":{"url":"http://127.0.0.1/mcp","aws_sigv4":{"service":"lambda"}}}}`
	withAccess   = `{"mcpServers":{},"callers":{"ci":{"key":"k"}},"jwt":{"issuer":"http://127.0.0.1","audience":"a","groups":{"staff":{}}}}`
)

var configBlocks = []configBlock{
	{"top level", "", "", []string{withAccess, `{}`}, "servers"},
	{"upstream", "mcpServers.docs.", "#/$defs/upstream", []string{withUpstream, withCert, `{}`}, "serverUrl"},
	{"defaults", "defaults.", "#/$defs/upstream", []string{withCert, `{"mcpServers":{}}`}, "call_timeout"},
	{"oauth", "mcpServers.docs.oauth.", "#/$defs/upstream/properties/oauth", []string{withOAuth, withClientID, withUpstream}, "clientId"},
	{"aws_sigv4", "mcpServers.docs.aws_sigv4.", "#/$defs/upstream/properties/aws_sigv4", []string{withSigV4}, "role"},
	{"caller", "callers.ci.", "#/properties/callers/additionalProperties", []string{withAccess}, "rate_limit"},
	{"jwt", "jwt.", "#/properties/jwt", []string{withAccess}, "jwks_url"},
	{"group", "jwt.groups.staff.", "#/$defs/rules", []string{withAccess}, "deny"},
}

// sampleConfigValues are tried for a key whose schema gives no value. The values of one group are tried together.
var sampleConfigValues = [][]string{
	{`true`, `false`}, {`{}`}, {`"https://127.0.0.1/mcp"`}, {`"http"`}, {`"10/s"`}, {`{"service":"lambda"}`},
	{`"arn:aws:iam::123456789012:role/test"`}, {`"` + strings.Repeat("0", 64) + `"`},
}

// configExample is a document that the release accepts, and what `breakwater check` printed for it.
type configExample struct{ name, document, releaseOutput string }

// properties returns the schema of each key that the block documents.
func (c configBlock) properties(schema object) object {
	if c.schema != "" {
		schema = resolve(schema, c.schema)
	}
	return asObject(schema["properties"])
}

// refusedKey finds the keys that a release does not take in a block, whatever their value.
var refusedKey = regexp.MustCompile(`unknown (?:top-level )?key "([^"]+)"|"([^"]+)" belongs in`)

// knownKeys puts all words into the block at once, and returns those that the release does not refuse as keys.
func (c configBlock) knownKeys(t *testing.T, release build, words names) names {
	t.Helper()
	document := c.documents[0]
	for word := range words {
		if !gjson.Get(document, c.path+word).Exists() {
			document = c.set(t, document, word, `"x"`)
		}
	}
	output, _ := release.run(t, nil, "check", document)
	keys := maps.Clone(words)
	for _, refusal := range refusedKey.FindAllStringSubmatch(output, -1) {
		delete(keys, refusal[1]+refusal[2])
	}
	require.Less(t, len(keys), len(words), "refusedKey matches nothing in: %s", output)
	return keys
}

// acceptedExamples returns documents with the key that the release accepts: one for each value of the first group that fits.
func (c configBlock) acceptedExamples(t *testing.T, release build, key string, schema object) (examples []configExample) {
	t.Helper()
	for _, surroundings := range c.documents {
		groups := [][]string{schemaValues(t, schema)}
		if present := gjson.Get(surroundings, c.path+key); present.Exists() {
			groups = append(groups, []string{present.Raw})
		}
		for _, values := range append(groups, sampleConfigValues...) {
			for _, value := range values {
				document := c.set(t, surroundings, key, value)
				if output, accepted := release.run(t, nil, "check", document); accepted {
					examples = append(examples, configExample{c.path + key + ": " + value, document, output})
				}
			}
			if len(examples) > 0 {
				return examples
			}
		}
	}
	return nil
}

func (c configBlock) set(t *testing.T, document, key, value string) string {
	t.Helper()
	document, err := sjson.SetRaw(document, c.path+key, value)
	require.NoError(t, err)
	return document
}

// schemaValues returns, as JSON, the default of a key and all values that its schema enumerates.
func schemaValues(t *testing.T, schema object) (values []string) {
	t.Helper()
	given := asList(schema["enum"])
	if schema["default"] != nil {
		given = append([]any{schema["default"]}, given...)
	}
	for _, value := range given {
		encoded, err := json.Marshal(value)
		require.NoError(t, err)
		values = append(values, string(encoded))
	}
	for _, alternative := range asList(schema["anyOf"]) {
		values = append(values, schemaValues(t, asObject(alternative))...)
	}
	return values
}
