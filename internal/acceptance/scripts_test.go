package acceptance

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"example.com/breakwater/internal/testing/mcptest"
)

// script is how a scripted upstream answers a request.
type script = func(*mcptest.Exchange)

// rpcError returns a script that answers with a status and a JSON-RPC error for the request.
func rpcError(status, code int, message string) script {
	return func(x *mcptest.Exchange) { x.Respond(status, x.ErrorMessage(code, message)) }
}

// errorWithoutID returns a script that answers with 400 and a JSON-RPC error that names no request.
func errorWithoutID(message string) script {
	return func(x *mcptest.Exchange) {
		x.Respond(http.StatusBadRequest, fmt.Sprintf(`{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":%q}}`, message))
	}
}

// succeedAfter returns a script that succeeds once release is closed.
func succeedAfter(release <-chan struct{}) script {
	return func(x *mcptest.Exchange) {
		x.Await(release)
		x.Succeed()
	}
}

// reportProgressAndSucceedAfter is like succeedAfter, but first sends a progress notification, so the client's response begins at once.
func reportProgressAndSucceedAfter(release <-chan struct{}) script {
	return func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		succeedAfter(release)(x)
	}
}

// failOnce returns a script that fails once and then succeeds.
func failOnce(fail script) script {
	var calls atomic.Int64
	return func(x *mcptest.Exchange) {
		if calls.Add(1) == 1 {
			fail(x)
		} else {
			x.Succeed()
		}
	}
}

var (
	drop = (*mcptest.Exchange).Drop
	hang = (*mcptest.Exchange).Hang
)

// question is a legacy upstream's request to its client.
const question = `{"jsonrpc":"2.0","id":7,"method":"elicitation/create","params":{}}`

const listChanged = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
