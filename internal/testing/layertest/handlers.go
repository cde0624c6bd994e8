package layertest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Next stands for the next layer. It records its calls.
type Next struct {
	// Script serves the calls. If it is nil, a request gets the result {"from":"next"}, and any other message is accepted.
	Script call.HandlerFunc

	mu    sync.Mutex
	calls []call.Call
}

// Serve implements call.Handler.
func (n *Next) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	n.mu.Lock()
	n.calls = append(n.calls, c)
	n.mu.Unlock()
	switch {
	case n.Script != nil:
		return n.Script(ctx, w, c)
	case c.Message.Kind == wire.Request:
		return Result(`{"from":"next"}`)(ctx, w, c)
	default:
		return nil
	}
}

// Calls returns the calls so far.
func (n *Next) Calls() []call.Call {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.calls)
}

// Only returns the one call so far, and fails the test if there is any other number.
func (n *Next) Only(t *testing.T) call.Call {
	t.Helper()
	calls := n.Calls()
	require.Len(t, calls, 1, "calls of the next layer")
	return calls[0]
}

// Result returns a script that answers with the given JSON text.
func Result(result string) call.HandlerFunc {
	return func(_ context.Context, w call.ResponseWriter, c call.Call) error {
		return w.Answer(sse.Event{Data: wire.NewResult(c.Message.ID, result).Raw}, false)
	}
}

// RPCError returns a script that answers with a JSON-RPC error.
func RPCError(code wire.Code) call.HandlerFunc {
	return func(_ context.Context, w call.ResponseWriter, c call.Call) error {
		return w.Answer(sse.Event{Data: (&wire.Error{Code: code, Message: "no"}).Response(c.Message.ID).Raw}, false)
	}
}

// Rejection returns a script that fails with an upstream's status and JSON-RPC error. The code 0 stands for a body that is not JSON-RPC.
func Rejection(status int, code wire.Code) call.HandlerFunc {
	return func(_ context.Context, _ call.ResponseWriter, c call.Call) error {
		rejection := &call.Rejection{Status: status}
		if code != 0 {
			rejection.Body = (&wire.Error{Code: code, Message: "no"}).Response(c.Message.ID)
		}
		return rejection
	}
}

// Fail returns a script that fails as the forward layer does when a call has got that far.
func Fail(progress call.Progress, err error) call.HandlerFunc {
	return func(_ context.Context, _ call.ResponseWriter, c call.Call) error {
		return c.ExplainAfter(call.Attempt{Progress: progress}, err)
	}
}

// Toolset is a listing.Toolset that hides and renames nothing.
type Toolset struct{}

// List implements listing.Toolset.
func (Toolset) List(_ call.Client, source listing.Source, kind catalogue.Kind) []catalogue.Entry {
	return source.Catalogue.Entries(kind)
}

// Filter implements listing.Toolset.
func (Toolset) Filter(_ context.Context, w call.ResponseWriter, _ call.Call) call.ResponseWriter {
	return w
}
