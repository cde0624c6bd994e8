package acceptance

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
)

func TestCallersMistakesCountAgainstNoUpstream(t *testing.T) {
	f := newFleet(t, "failure_threshold: 1")
	client := f.openSession()
	before := len(f.upstream.All())
	call := func(params string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
	}

	for _, mistake := range []struct {
		body   string
		status int
		words  string
	}{
		{`{"jsonrpc":"2.0","id":1,`, 400, "not valid JSON"},
		{``, 400, "not valid JSON"},
		{"\"\xff\"", 400, "not UTF-8"},
		{`"ping"`, 400, "must be an object"},
		{`{"id":1,"method":"ping"}`, 400, `"jsonrpc" must be "2.0"`},
		{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, 400, "string or a number"},
		{call(`{"a":` + strings.Repeat("[", 999) + strings.Repeat("]", 999) + `}`), 400, "more than 1000 levels"},
		{`{"jsonrpc":"2.0","id":1,"id":2,"method":"ping"}`, 400, `"id" is repeated`},
		{`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`, 400, `"method" is repeated`},
		{`{"jsonrpc":"2.0","id":1,"method":"ping","params":{},"PARAMS":{}}`, 400, `"params" is repeated`},
		{call(`{"name":"read","n\u0061me":"write"}`), 400, `"name" is repeated`},
		{call(`{"name":"read","uri":"a","URI":"b"}`), 400, `"uri" is repeated`},
		{`{"jsonrpc":"2.0","id":1,"result":{}}`, 400, "answers no request"},
		{mcptest.InitializeRequest(strings.Repeat("9", 64<<10)), 413, "larger than 64 KiB"},
	} {
		client.Post(mistake.body).Refused(mistake.status, mistake.words)
		client.Post(mistake.body).Refused(mistake.status, mistake.words)
	}
	for _, id := range []string{strings.Repeat("A", 26), "not}a{session*", strings.Repeat("A", 5000)} {
		client.With("Mcp-Session-Id", id).Call("write").Refused(http.StatusNotFound, "unknown session")
	}
	client.With("Mcp-Session-Id", "").Call("write").Refused(http.StatusBadRequest, "Mcp-Session-Id header is missing")
	client.With("Mcp-Protocol-Version", "1999-01-01").Call("write").Refused(http.StatusBadRequest, "not supported")
	client.With("Content-Encoding", "gzip").Call("write").Refused(http.StatusBadRequest, "Content-Encoding")
	client.Do(http.MethodPut, "").Refused(http.StatusMethodNotAllowed, "POST, GET and DELETE")
	client.At(f.a.base+"/mcp/nope").Call("write").Refused(http.StatusNotFound, `no upstream called "nope"`)
	client.At(f.a.base+"//mcp/docs").Call("write").Refused(http.StatusNotFound, "/mcp/NAME")
	f.client.Do(http.MethodGet, "").Refused(http.StatusMethodNotAllowed, "MCP endpoint")

	require.Len(t, f.upstream.All(), before, "none reached the upstream")
	f.advance(propagationTime)
	client.Post(call(`{"name":"deep","a":` + strings.Repeat("[", 998) + strings.Repeat("]", 998) + `}`)).Result()
}

func TestBodyIsLimitedTo16MiB(t *testing.T) {
	f := newSerialFleet(t, "failure_threshold: 1")
	client := f.openSession()
	const limit = 16 << 20
	ping := `{"jsonrpc":"2.0","id":1,"method":"ping"}`

	status, body := rawPost(t, f.a, fmt.Sprintf("Content-Length: %d\r\n\r\n", limit+1))
	require.Equal(t, http.StatusRequestEntityTooLarge, status, "refused before any of it is sent")
	require.Contains(t, body, "larger than 16 MiB")

	status, body = rawPost(t, f.b, fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", limit+1, strings.Repeat(" ", limit+1)))
	require.Equal(t, http.StatusRequestEntityTooLarge, status)
	require.Contains(t, body, "larger than 16 MiB")

	client.Post(ping + strings.Repeat(" ", limit-len(ping))).Result()
}

func TestStalledBodyIsRefused(t *testing.T) {
	f := newFleet(t)
	status, body := rawPost(t, f.a, "Content-Length: 100\r\n\r\n{")
	require.Equal(t, http.StatusRequestTimeout, status)
	require.Contains(t, body, "too slowly")
}

func TestHalfClosedClientGetsNoEmptySuccess(t *testing.T) {
	f := newFleet(t)
	f.upstream.On("initialize", hang)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(f.a.base, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	hello := mcptest.InitializeRequest(mcptest.Legacy)
	_, err = fmt.Fprintf(conn, "POST /mcp/docs HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(hello), hello)
	require.NoError(t, err)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	response, _ := io.ReadAll(conn)
	require.Empty(t, string(response))
}

// rawPost sends what net/http would not, and returns the response.
func rawPost(t *testing.T, to *instance, rest string) (status int, body string) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(to.base, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /mcp/docs HTTP/1.1\r\nHost: localhost\r\n"+rest)
	require.NoError(t, err)
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return res.StatusCode, string(text)
}

func TestModernHeadersMustMatchTheBody(t *testing.T) {
	f := newFleet(t)
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`
	client := f.client.With("Mcp-Protocol-Version", mcptest.Modern, "Mcp-Method", "tools/call", "Mcp-Name", "write")
	for _, wrong := range [][]string{
		{"Mcp-Name", "read"}, {"Mcp-Name", ""}, {"Mcp-Method", "tools/list"}, {"Mcp-Method", ""},
		{"Mcp-Protocol-Version", mcptest.Legacy}, {"Mcp-Protocol-Version", ""},
	} {
		reply := client.With(wrong...).Post(body)
		reply.Refused(http.StatusBadRequest, wrong[0])
		require.Equal(t, int64(-32020), reply.Get("error.code").Int())
	}
	require.Empty(t, f.upstream.All())
	client.Post(body).Result()
}

func TestProtocolSettingFixesTheRevision(t *testing.T) {
	f := newFleet(t, "protocol: 2025-06-18")
	f.client.Request("server/discover", `{}`).Refused(http.StatusBadRequest, "send initialize first")
	require.Equal(t, "2025-06-18", f.client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Result().Get("protocolVersion").Str)

	f.reconfigure("protocol: 2026-07-28")
	f.client.Call("write").Result()
	f.upstream.On("server/discover", mcptest.Result(mcptest.Discovery))
	handshakes := f.upstream.Count("initialize")
	f.openSession().Call("write").Result()
	require.Equal(t, handshakes, f.upstream.Count("initialize"))
	reply := f.client.With("Mcp-Protocol-Version", "2027-01-01", "Mcp-Method", "tools/list").Post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	reply.Refused(http.StatusBadRequest, "held to revision 2026-07-28")
	require.Equal(t, `["2026-07-28"]`, reply.Get("error.data.supported").Raw)
}
