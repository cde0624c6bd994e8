//go:build conformance

package e2e

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/andybalholm/brotli"

	"example.com/breakwater/internal/testing/mcptest"
)

// oddServer is a server that bends the specification. Unless odd changes that, it is a sound legacy server with the tools "read" and "write".
type oddServer struct {
	name string
	odd  oddity
	// directlyFails is where the 1.x client fails when there is no gateway.
	directlyFails step
	// settings are more keys for its entry in the config.
	settings string
	// verdict is its summary, if that is not "Connected".
	verdict string
	// unusable is set if the gateway cannot make it work either.
	unusable bool
}

var oddServers = []oddServer{
	{name: "sound", odd: func(*mcptest.Server) {}},
	{name: "modern only", odd: modernOnly, directlyFails: atConnect},

	// Finding the protocol
	{name: "discover gets 401", odd: onDiscover(mcptest.Status(http.StatusUnauthorized))},
	{name: "discover gets 403", odd: onDiscover(mcptest.Status(http.StatusForbidden))},
	{name: "discover gets 404", odd: onDiscover(mcptest.Status(http.StatusNotFound))},
	{name: "discover gets 429", odd: onDiscover(mcptest.Status(http.StatusTooManyRequests))},
	{name: "discover gets 500", odd: onDiscover(mcptest.Status(http.StatusInternalServerError))},
	{name: "discover gets 202", odd: onDiscover(mcptest.Status(http.StatusAccepted))},
	{name: "discover gets an empty result", odd: onDiscover(mcptest.Result(`{}`))},
	{name: "discover gets a web page", odd: onDiscover(body("text/html", "<h1>Welcome</h1>"))},
	{name: "discover is dropped", odd: onDiscover((*mcptest.Exchange).Drop)},
	{name: "discover gets silence", odd: onDiscover((*mcptest.Exchange).Hang)},
	{name: "answers with 2025-03-26", odd: handshake("2025-03-26", `{"tools":{}}`)},
	{name: "answers with 2024-11-05", odd: handshake("2024-11-05", `{"tools":{}}`)},
	{name: "refuses newer revisions", directlyFails: atConnect, odd: on("initialize", func(x *mcptest.Exchange) {
		if x.Get("params.protocolVersion").Str > "2025-03-26" {
			rpcError(http.StatusOK, -32602)(x)
		} else {
			x.Succeed()
		}
	})},
	{name: "refuses a capability that it does not know", odd: on("initialize", func(x *mcptest.Exchange) {
		if x.Get("params.capabilities.elicitation").Exists() {
			rpcError(http.StatusInternalServerError, -32603)(x)
		} else {
			x.Succeed()
		}
	})},
	{name: "keeps no session", odd: on("initialize", mcptest.Result(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},`+serverInfo+`}`))},
	{name: "takes initialized with 200 and a body", odd: on("notifications/initialized", body("application/json", `{"ok":true}`))},
	{name: "takes initialized with 204", odd: on("notifications/initialized", func(x *mcptest.Exchange) { x.W.WriteHeader(http.StatusNoContent) })},

	// Checks
	{name: "ping is unknown", odd: on("ping", rpcError(http.StatusOK, -32601)), settings: frequentChecks},
	{name: "ping gets 500", odd: on("ping", mcptest.Status(http.StatusInternalServerError)), settings: frequentChecks},
	{name: "ping gets an empty stream", odd: on("ping", func(x *mcptest.Exchange) { x.Stream("") }), settings: frequentChecks},
	{name: "ping gets plain text", odd: on("ping", body("text/plain", "pong")), settings: frequentChecks},
	{name: "slower than probe_timeout", settings: "probe_timeout: 200ms", verdict: "Slow to answer", odd: on(mcptest.Everything, func(x *mcptest.Exchange) {
		time.Sleep(250 * time.Millisecond)
		x.Succeed()
	})},
	{name: "one session, refusing with 400", odd: oneSession(rpcError(http.StatusBadRequest, -32600))},
	{name: "one session, refusing with 404", odd: oneSession(mcptest.Status(http.StatusNotFound))},
	{name: "one session, refusing with 500", odd: oneSession(mcptest.Status(http.StatusInternalServerError))},
	{name: "one handshake for as long as it runs", odd: oneHandshake},
	{name: "one session, and no DELETE", odd: both(oneSession(mcptest.Status(http.StatusConflict)), on(mcptest.Delete, mcptest.Status(http.StatusMethodNotAllowed)))},
	{name: "one session, shared", odd: oneSession(mcptest.Status(http.StatusConflict)), settings: "session_mode: shared"},

	// Lost sessions
	{name: "restarts, then 404", odd: restarts(mcptest.Status(http.StatusNotFound)), directlyFails: atSecondCall},
	{name: "restarts, then 400", odd: restarts(rpcError(http.StatusBadRequest, -32000)), directlyFails: atSecondCall},
	{name: "restarts, then 401", odd: restarts(mcptest.Status(http.StatusUnauthorized)), directlyFails: atSecondCall},
	{name: "restarts, then 410", odd: restarts(mcptest.Status(http.StatusGone)), directlyFails: atSecondCall},
	{name: "restarts, then -32002", odd: restarts(rpcError(http.StatusOK, -32002)), directlyFails: atSecondCall},

	// The catalogue
	{name: "no capabilities", odd: handshake(mcptest.Legacy, `{}`)},
	{name: "tools capability is an array", odd: handshake(mcptest.Legacy, `{"tools":[]}`), directlyFails: atConnect},
	{name: "offers prompts and has none", odd: both(handshake(mcptest.Legacy, `{"tools":{},"prompts":{}}`), on("prompts/list", rpcError(http.StatusOK, -32601)))},
	{name: "fails to list resources", odd: both(handshake(mcptest.Legacy, `{"tools":{},"resources":{}}`), on("resources/list", mcptest.Status(http.StatusInternalServerError)))},
	{name: "empty cursor with more", odd: pages(`""`, "")},
	{name: "repeats its cursor", odd: pages(`"a"`, `"a"`)},
	{name: "null cursor", odd: on("tools/list", mcptest.Result(`{"tools":`+mcptest.Tools+`,"nextCursor":null}`)), directlyFails: atList},
	{name: "unknown fields in a tool", odd: alsoLists(`{"name":"x","inputSchema":{"type":"object"},"parameters":{},"x-cost":1e2}`)},
	{name: "empty input schema", odd: alsoLists(`{"name":"x","inputSchema":{}}`), directlyFails: atList},
	{name: "no input schema", odd: alsoLists(`{"name":"x"}`), directlyFails: atList},
	{name: "required is null", odd: alsoLists(`{"name":"x","inputSchema":{"type":"object","required":null}}`), directlyFails: atList},
	{name: "description is null", odd: alsoLists(`{"name":"x","description":null,"inputSchema":{"type":"object"}}`), directlyFails: atList},
	{name: "dangling reference", directlyFails: atList,
		odd: alsoLists(`{"name":"x","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"a":{"$ref":"#/$defs/gone"}}}}`)},
	{name: "tool without a name", odd: alsoLists(`{"inputSchema":{"type":"object"}}`), directlyFails: atList, verdict: "1 bad definition left out"},

	// Transport
	{name: "gzip", odd: compresses("gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
	{name: "deflate", odd: compresses("deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })},
	{name: "deflate without its header", odd: compresses("deflate", func(w io.Writer) io.WriteCloser {
		raw, _ := flate.NewWriter(w, flate.DefaultCompression)
		return raw
	})},
	{name: "gzip twice", odd: compresses("gzip, gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
	{name: "brotli", odd: compresses("br", func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) })},
	{name: "JSON with a byte-order mark", odd: frames("application/json", "\uFEFF%s")},
	{name: "JSON with a charset and padding", odd: frames("application/json;charset=UTF-8", "\n  %s\n\n")},
	{name: "JSON in an array", odd: frames("application/json", "[%s]")},
	{name: "JSON labelled as a stream", odd: frames(eventStream, "%s"), directlyFails: atConnect},
	{name: "JSON labelled as text", odd: frames("text/plain", "%s"), directlyFails: atConnect},
	{name: "stream labelled as JSON", odd: frames("application/json", "data: %s\n\n"), directlyFails: atConnect},
	{name: "stream with a byte-order mark", odd: frames(eventStream, "\uFEFFdata: %s\n\n")},
	{name: "stream with CRLF and no space", odd: frames(eventStream, "event:message\r\ndata:%s\r\n\r\n")},
	{name: "stream with bare CR", odd: frames(eventStream, "data: %s\r\r: end\r")},
	{name: "stream without its last blank line", odd: frames(eventStream, "data: %s\n"), directlyFails: atConnect},
	{name: "stray data before the answer", odd: frames(eventStream, "data: ping\n\ndata: %s\n\n")},
	{name: "stray JSON before the answer", odd: frames(eventStream, "data: {\"alive\":true}\n\ndata: %s\n\n")},
	{name: "named events and unknown fields", odd: frames(eventStream, "event: endpoint\ndata: /x\n\n: hi\nfoo: bar\nretry: soon\ndata: %s\n\n")},
	{name: "stray data after the answer", odd: frames(eventStream, "data: %s\n\ndata: [DONE]\n\n")},
	{name: "answer to another request first", odd: frames(eventStream, "data: {\"jsonrpc\":\"2.0\",\"id\":987654,\"result\":{}}\n\ndata: %s\n\n")},
	{name: "answer over several lines", odd: answers(func(x *mcptest.Exchange, message string) {
		x.Stream("data: " + strings.Replace(message, ",", ",\ndata: ", 1) + "\n\n")
	})},
	{name: "never ends its streams", odd: answers(func(x *mcptest.Exchange, message string) {
		x.Event("", message)
		x.Hang()
	})},
	{name: "returns ids as strings", odd: answers(func(x *mcptest.Exchange, message string) {
		id := x.Get("id")
		x.Respond(http.StatusOK, strings.Replace(message, `"id":`+id.Raw, fmt.Sprintf(`"id":%q`, id.String()), 1))
	})},
	{name: "answers with 201", odd: answers(func(x *mcptest.Exchange, message string) { x.Respond(http.StatusCreated, message) })},
	{name: "closes each connection", odd: answers(func(x *mcptest.Exchange, message string) {
		x.W.Header().Set("Connection", "close")
		x.Respond(http.StatusOK, message)
	})},
	{name: "answers on the GET stream", odd: answersOnGetStream(mcptest.Status(http.StatusAccepted))},
	{name: "answers on the GET stream, after a receipt", odd: answersOnGetStream(func(x *mcptest.Exchange) { x.Respond(http.StatusAccepted, `{"ok":true}`) })},
	{name: "answers with 202", directlyFails: atConnect, odd: answers(func(x *mcptest.Exchange, message string) { x.Respond(http.StatusAccepted, message) })},
	{name: "cuts a call for the client to resume", odd: resumes},
	{name: "asks for a ping during a call", odd: on("write", func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":"p","method":"ping"}`)
		x.Succeed()
	})},
	{name: "redirects to a trailing slash", odd: redirects},
	{name: "sticks by cookie", odd: needsCookie, directlyFails: atConnect},
	{name: "GET gets 404", odd: on(mcptest.Get, mcptest.Status(http.StatusNotFound))},
	{name: "GET gets 500", odd: on(mcptest.Get, mcptest.Status(http.StatusInternalServerError))},
	{name: "GET gets a web page", odd: on(mcptest.Get, body("text/html", "<h1>Welcome</h1>"))},
	{name: "GET gets silence", odd: on(mcptest.Get, (*mcptest.Exchange).Hang)},

	// Servers that nobody can use
	{name: "always 500", odd: on(mcptest.Everything, mcptest.Status(http.StatusInternalServerError)), directlyFails: atConnect, unusable: true, verdict: "Checks are failing"},
	{name: "always 401", odd: on(mcptest.Everything, mcptest.Status(http.StatusUnauthorized)), directlyFails: atConnect, unusable: true, verdict: "Needs sign-in"},
	{name: "always 404", odd: on(mcptest.Everything, mcptest.Status(http.StatusNotFound)), directlyFails: atConnect, unusable: true, verdict: "Not set up correctly"},
	{name: "a web site", odd: on(mcptest.Everything, body("text/html", "<h1>Welcome</h1>")), directlyFails: atConnect, unusable: true, verdict: "Not set up correctly"},
}
