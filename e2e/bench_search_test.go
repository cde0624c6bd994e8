package e2e

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

func searchFor(b *testing.B, client *mcptest.Client, query string) gjson.Result {
	b.Helper()
	return client.Request("tools/call", `{"name":"find_tools","arguments":`+wire.Object("query", query)+`}`).Result().Get("structuredContent.tools")
}

// BenchmarkSearchQuality scores find_tools with nDCG@5. SEARCH_DATA names a folder with tools.json, which maps names to descriptions,
// and queries.csv, which has a heading, and then a query and its one right tool on each line.
func BenchmarkSearchQuality(b *testing.B) {
	folder := os.Getenv("SEARCH_DATA")
	if folder == "" {
		b.Skip("SEARCH_DATA is not set; docs/performance.md says where to get the data")
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(b, err)
		return data
	}
	var tools []string
	for name, description := range gjson.ParseBytes(read("tools.json")).ForEach {
		tools = append(tools, fmt.Sprintf(`{"name":%s,"description":%s,"inputSchema":{"type":"object"},"_meta":{"own":%[1]s}}`, name.Raw, description.Raw))
	}
	upstream := mcptest.NewServer(b)
	upstream.On("tools/list", mcptest.Result(`{"tools":[`+strings.Join(tools, ",")+`]}`))
	client := mcptest.NewClient(b, awaitHealthy(b, serve(b, redistest.Real(b), docsAt(upstream.URL))).base+"/mcp?search")
	rows, err := csv.NewReader(bytes.NewReader(read("queries.csv"))).ReadAll()
	require.NoError(b, err)
	total := 0.0
	for _, row := range rows[1:] {
		rank := slices.IndexFunc(searchFor(b, client, row[0]).Array(), func(tool gjson.Result) bool { return tool.Get("_meta.own").Str == row[1] })
		if rank >= 0 && rank < 5 {
			total += 1 / math.Log2(float64(rank+2))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total/float64(len(rows)-1), "nDCG@5")
	require.GreaterOrEqual(b, total/float64(len(rows)-1), 0.53)
}

// inventedWord returns the word of a rank in a made-up language.
func inventedWord(rank uint64) (word string) {
	for rank += 100; rank > 0; rank /= 20 {
		word += []string{"ba", "ko", "mi", "ru", "te", "la", "no", "pi", "sa", "vo", "da", "fe", "gu", "ho", "ji", "ka", "lu", "mo", "ne", "ro"}[rank%20]
	}
	return word
}

// inventedTools returns a listing whose tools have about 400 bytes each. A few words are frequent and most are rare, as in real text.
func inventedTools(count int) string {
	ranks := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 10, 5000)
	words := func(n int, between string) string {
		all := make([]string, n)
		for i := range all {
			all[i] = inventedWord(ranks.Uint64())
		}
		return strings.Join(all, between)
	}
	tools := make([]string, count)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"%s_%d","description":%q,"inputSchema":{"type":"object","properties":{%q:{"type":"string","description":%q}}}}`,
			words(2, "_"), i, words(30, " "), words(1, ""), words(8, " "))
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]}`
}

// withInventedTools returns a config with upstreams of 100 tools each, and with "small" for small calls.
func withInventedTools(b *testing.B, upstreams int) string {
	upstream := mcptest.NewServer(b)
	upstream.On("tools/list", mcptest.Result(inventedTools(100)))
	config := fmt.Sprintf("defaults: {health_check_interval: 0, url: %q}\nmcpServers:\n  small: {url: %q}\n", upstream.URL, startBenchServer(b, "upstream")+"/modern")
	entries := make([]string, upstreams)
	for i := range entries {
		entries[i] = fmt.Sprintf("  service-%d:\n", i)
	}
	return config + strings.Join(entries, "")
}

// BenchmarkSearch compares one client's median latency for a search of 5,000 tools with that for a small call, in microseconds.
func BenchmarkSearch(b *testing.B) {
	url := awaitHealthy(b, serve(b, redistest.Real(b), withInventedTools(b, 50))).base + "/mcp?search"
	client := mcptest.NewClient(b, url)
	size := len(client.Request("tools/list", "{}").Body)
	query := strings.Join([]string{inventedWord(0), inventedWord(5), inventedWord(50), inventedWord(500)}, " ")
	require.Len(b, searchFor(b, client, query).Array(), 8)
	small := loadSpec{clients: 1, modern: true, tool: "small__echo"}.at(b, url)
	search := loadSpec{clients: 1, modern: true, tool: "find_tools", arguments: wire.Object("query", query), expected: `"text":"{\"tools\":[{`}.at(b, url)
	require.LessOrEqual(b, compare(b, small.medianLatency(b), search.medianLatency(b)), 5.0)
	b.ReportMetric(float64(size), "B-listing")
	require.Less(b, size, 4000)
}

// BenchmarkSearchIndex compares what an instance's first search takes beyond its second, for 5,000 tools and for 500, in
// milliseconds. The catalogues have been listed before, so that is the time for the index, and shows that listing builds none.
func BenchmarkSearchIndex(b *testing.B) {
	building := func(upstreams int) func() float64 {
		redis, config := redistest.Real(b), withInventedTools(b, upstreams)
		awaitHealthy(b, serve(b, redis, config)).Kill()
		return func() float64 {
			gateway := serve(b, redis, config, noScheduler)
			defer gateway.Kill()
			client := mcptest.NewClient(b, gateway.base+"/mcp?search")
			client.At(gateway.base+"/mcp").Request("tools/list", "{}").Result()
			timed := func() float64 {
				began := time.Now()
				searchFor(b, client, inventedWord(1))
				return time.Since(began).Seconds() * 1000
			}
			first, later := timed(), min(timed(), timed())
			require.Greater(b, first, 3*later, "the index is built once")
			return first - later
		}
	}
	require.LessOrEqual(b, compareIn(b, 9, building(5), building(50)), 11.0)
}

// BenchmarkSetCalls compares calls through a read-only set with those through /mcp.
func BenchmarkSetCalls(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		path := map[bool]string{true: "/modern"}[modern]
		config := fmt.Sprintf("mcpServers: {docs: {url: %q, tool_settings: {echo: {read_only: true}}}}", startBenchServer(b, "upstream")+path)
		base := serve(b, redistest.Real(b), config).base
		admin(b, base).OK("PUT /admin/toolsets/s", `{"tools":["crm/get_*","wiki/*","docs/search","docs/ec*"],"read_only":true}`)
		spec := loadSpec{modern: modern, tool: "docs__echo"}
		require.GreaterOrEqual(b, compare(b, spec.at(b, base+"/mcp").rate(b), spec.at(b, base+"/mcp/sets/s").rate(b)), 0.95)
	})
}
