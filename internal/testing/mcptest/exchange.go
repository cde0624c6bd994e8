package mcptest

import (
	"fmt"
	"io"
	"net/http"
)

// Exchange is a request that a script is answering.
type Exchange struct {
	Received
	W http.ResponseWriter
	R *http.Request

	server    *Server
	streaming bool
}

// Result answers with the given JSON text: as an event if a stream has begun.
func (x *Exchange) Result(result string) { x.send(x.ResultMessage(result)) }

// ResultMessage returns the message that Result would send.
func (x *Exchange) ResultMessage(result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, x.Get("id").Raw, result)
}

// ErrorMessage returns a JSON-RPC error for the request.
func (x *Exchange) ErrorMessage(code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, x.Get("id").Raw, code, message)
}

func (x *Exchange) send(message string) {
	if x.streaming {
		x.Event("", message)
	} else {
		x.Respond(http.StatusOK, message)
	}
}

// Respond answers with a status and a body that claims to be JSON.
func (x *Exchange) Respond(status int, body string) {
	x.W.Header().Set("Content-Type", "application/json")
	x.W.WriteHeader(status)
	_, _ = io.WriteString(x.W, body)
}

// Event sends an event. If id is "", the event has no id.
func (x *Exchange) Event(id, data string) {
	if id != "" {
		id = "id: " + id + "\n"
	}
	x.Stream(id + "data: " + data + "\n\n")
}

// Stream sends raw text on an event stream.
func (x *Exchange) Stream(text string) {
	x.streaming = true
	x.W.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(x.W, text)
	x.Flush()
}

// Flush sends what has been written so far.
func (x *Exchange) Flush() { _ = http.NewResponseController(x.W).Flush() }

// Drop closes the connection, and does not return.
func (x *Exchange) Drop() { panic(http.ErrAbortHandler) }

// Hang sends nothing until the gateway closes the connection, and does not return.
func (x *Exchange) Hang() { x.Await(nil) }

// Await waits for a signal. It does not return if the gateway closes the connection first.
func (x *Exchange) Await(signal <-chan struct{}) {
	select {
	case <-signal:
	case <-x.R.Context().Done():
		x.Drop()
	}
}

// Status returns a script that answers with a bare status and header pairs.
func Status(status int, header ...string) func(*Exchange) {
	return func(x *Exchange) {
		setHeaders(x.W.Header(), header)
		http.Error(x.W, http.StatusText(status), status)
	}
}

// Progress is a progress notification.
const Progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p","progress":1}}`

// Result returns a script that answers with the given JSON text.
func Result(result string) func(*Exchange) { return func(x *Exchange) { x.Result(result) } }

// Discovery is the answer to server/discover of a modern server that has tools.
const Discovery = `{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},` +
	`"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"scripted","version":"2.0.0"}}}`
