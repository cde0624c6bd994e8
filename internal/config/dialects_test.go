package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
)

func readSample(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestOtherProgramsFilesLoadAsTheyAre(t *testing.T) {
	const bridge = "it does not speak streamable HTTP; run `%s`, and give its address as url"
	for file, want := range map[string][]string{
		"testdata/editor.jsonc": {
			"plain active https://plain.example.org/mcp map[]",
			"team-wiki disabled https://wiki.example.org/mcp map[]",
			"charts active https://charts.example.org/mcp map[]",
			`crm header "X-Key": only an editor can ask for the input "crm-key"; put a ${VARIABLE} in its place`,
			"events " + fmt.Sprintf(bridge, "breakwater bridge --sse 'https://events.example.org/stream?key=[redacted]'"),
			"db " + fmt.Sprintf(bridge, "PASS=… breakwater bridge -- uvx 'db server' --api-key '[redacted]' 'pg://[redacted]@db/x' \"${WORD}\""),
			"script " + fmt.Sprintf(bridge, "breakwater bridge -- sh -c 'echo ${1}' '[redacted]' '[redacted]' '[redacted]' mcp-remote serve"),
			"server-0abbd6e6 active https://cn.example.org/mcp map[]",
			"wrapped active https://wrapped.example.org/mcp map[Authorization:Bearer hunter2]",
		},
		"testdata/list.json": {
			"on active https://on.example.org/mcp map[]", "held quarantined https://held.example.org/mcp map[]", "both disabled https://both.example.org/mcp map[]",
		},
	} {
		text := readSample(t, file)
		utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, spelling := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
			cfg, err := Parse([]byte(spelling), testOrigin)
			require.NoError(t, err)
			var got []string
			for _, u := range cfg.Upstreams {
				got = append(got, u.Name+" "+cmp.Or(u.Problem, fmt.Sprint(u.StartupMode, " ", u.URL, " ", u.Headers)))
			}
			require.Equal(t, want, got)
		}
	}
}

func TestPortableDefinitionMeansTheSameToTheAPI(t *testing.T) {
	origin := testOrigin
	origin.Portable = true
	for _, text := range []string{readSample(t, "testdata/editor.jsonc"), strings.ReplaceAll(sampleYAML, "env:TOKEN", "WORD")} {
		cfg, err := Parse([]byte(text), origin)
		require.NoError(t, err)
		for _, u := range slices.DeleteFunc(cfg.Upstreams, func(u Upstream) bool { return u.Problem != "" }) {
			added, err := Config{}.Define(u.Name, cfg.Definitions[u.Name])
			require.NoError(t, err)
			u.StartupMode, u.PinTools, u.WrittenURL = added.StartupMode, true, ""
			require.Equal(t, u, added)
		}
	}
}

func TestSchemaHasTheKeysThatAreRead(t *testing.T) {
	const path = "../../docs/config.schema.json"
	keysAt := func(at string) []string {
		return slices.Collect(maps.Keys(gjson.Get(readSample(t, path), at+".properties").Map()))
	}
	require.ElementsMatch(t, topKeys, keysAt("@this"))
	upstreamKeys, upstreamBlocks := new(Upstream).keys(), new(Upstream).blocks()
	own := slices.Concat(slices.Collect(maps.Keys(upstreamKeys)), slices.Collect(maps.Keys(upstreamBlocks)), processKeys, []string{"headers", "tool_settings"})
	require.ElementsMatch(t, own, keysAt("$defs.upstream"))
	for name, block := range upstreamBlocks {
		require.ElementsMatch(t, slices.Collect(maps.Keys(block)), keysAt("$defs.upstream.properties."+name))
	}

	schema, err := jsonschema.NewCompiler().Compile(path)
	require.NoError(t, err)
	validate := func(text string) error {
		plain, err := hujson.Standardize([]byte(text))
		require.NoError(t, err)
		var document any
		require.NoError(t, json.Unmarshal(plain, &document))
		return schema.Validate(document)
	}
	for _, good := range []string{sampleJSON, readSample(t, "testdata/list.json"), readSample(t, "testdata/editor.jsonc"), `{"mcpServers":{},"callers":{"a":{"key":["k"],"rate_limit":"5/m"}}}`} {
		require.NoError(t, validate(good))
	}
	for _, bad := range []string{`{"call_timout":"1s"}`, `{"call_timeout":"1"}`, `{"startup_mode":"on"}`, `{"failure_threshold":-1}`} {
		require.Error(t, validate(`{"mcpServers":{"a":`+bad+`}}`), bad)
	}
}
