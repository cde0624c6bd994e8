package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream/catalogue"
)

func TestListingIsSmallHoweverManyUpstreamsThereAre(t *testing.T) {
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprint(strings.Repeat("n", 10+i%50), i))
	}
	joined := local.Join(call.Legacy, catalogue.Tools, definitions(names))
	require.Less(t, len(joined), 3800)
	require.Equal(t, 3, strings.Count(joined, "services: "+names[0]+", "+names[1]))
	require.Regexp(t, ` and 9\d\d more\.`, joined)
}

func withArguments(arguments string) wire.Message {
	return wire.Message{Params: `{"arguments":` + arguments + `}`}
}

func TestQueryAsModelsWriteIt(t *testing.T) {
	for arguments, want := range map[string]query{
		`{"query":" a b "}`: {"a b", "", 8}, `{"query":"a","limit":"3","upstream":null}`: {"a", "", 3}, `{"upstream":"docs","limit":1e9}`: {"", "docs", 50},
	} {
		q, mistake := readQuery(withArguments(arguments))
		require.Equal(t, want, q, arguments)
		require.Empty(t, mistake)
	}
	for _, arguments := range []string{`null`, `"a"`, `{}`, `{"query":["a"]}`, `{"query":"a","limit":0}`, `{"query":"a","upstream":["docs"]}`} {
		_, mistake := readQuery(withArguments(arguments))
		require.Contains(t, mistake, `{"query": "create invoice"}`, arguments)
	}
}

func TestBadlyNestedArguments(t *testing.T) {
	tool := listing.Tool{Name: "crm__get", Definition: `{"inputSchema":{"properties":{"a.b":{"type":"integer"},"c":{}},"required":["a.b"]}}`}
	for arguments, want := range map[string]string{
		`{"name":"n"}`: "", `{"name":"n","arguments":null}`: "", `{"name":"n","arguments":{"name":"x"}}`: "",
		`{"name":"n","id":1}`: `not beside name as "id"`, `{"name":"n","name":"m"}`: `as "name"`, `{"name":"n","arguments":"{}"}`: "not a string",
		`{"name":"n","arguments":[1]}`: "must be a JSON object", `{"name":"n","arguments":{"arguments":{}}}`: "another object",
	} {
		mistake := readWrapped(withArguments(arguments)).mistakeFor(tool)
		require.Contains(t, mistake, want, arguments)
		require.Equal(t, want == "", mistake == "", arguments)
	}
	require.Equal(t, `Call call_tool like this: {"name": "crm__get", "arguments": {"a.b": <integer>}}`, exampleCall(callTool, tool))

	for definition := range slices.Values([]string{"", `{"inputSchema":{"properties":{"arguments":{}}}}`}) {
		require.Empty(t, readWrapped(withArguments(`{"arguments":{"arguments":{}}}`)).mistakeFor(listing.Tool{Definition: definition}), "the tool may take that")
	}
}
