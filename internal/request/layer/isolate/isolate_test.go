package isolate

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
)

const refused = "circuit_open, executed: no"

var serverError = layertest.Fail(call.MaybeSent, &upstream.Error{Fault: upstream.ServerError, Status: 500})

// toolError fails as forward does once a probe has found the upstream alive.
func toolError(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	failure, _ := errors.AsType[*call.Failure](serverError(ctx, w, c))
	failure.Isolated = true
	return failure
}

// serve has the layer serve a call, with script as the next layer. A nil script succeeds.
func serve(t *testing.T, script call.HandlerFunc, c call.Call) *layertest.Reply {
	return layertest.Serve(t, Layer{Next: &layertest.Next{Script: script}}, c)
}

func TestFailingTool(t *testing.T) {
	const docs = "docs {failure_threshold: 2}"
	layertest.Run(t, "is refused for its caller alone", func(t *testing.T) {
		in := layertest.New(t, docs)
		alice, bob := in.Modern("docs"), in.Modern("docs")
		bob.Client.Caller = in.Caller("bob")
		for range 2 {
			serve(t, toolError, layertest.Tool(alice, "export"))
		}
		reply := serve(t, nil, layertest.Tool(alice, "export"))
		require.Equal(t, refused, reply.Outcome())
		require.Equal(t, "export", reply.Failure().Tool)
		require.Positive(t, reply.Failure().RetryAfterMS)
		require.Equal(t, "result", serve(t, nil, layertest.Tool(alice, "search")).Outcome())
		require.Equal(t, "result", serve(t, nil, layertest.Tool(bob, "export")).Outcome())

		continued := layertest.Tool(alice, "export")
		continued.Message.Continues = true
		require.Equal(t, "result", serve(t, nil, continued).Outcome(), "a call that has begun may go on")
	})
	layertest.Run(t, "is not one whose failures a success has overtaken", func(t *testing.T) {
		c := layertest.Tool(layertest.New(t, "docs {failure_threshold: 1}").Modern("docs"), "export")
		serve(t, func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			if err := (Layer{Next: &layertest.Next{}}).Serve(ctx, new(layertest.Reply), c); err != nil {
				return err
			}
			return toolError(ctx, w, c)
		}, c)
		require.Equal(t, "result", serve(t, nil, c).Outcome())
	})
	layertest.Run(t, "may be a resource", func(t *testing.T) {
		in := layertest.New(t, docs)
		read := func(uri string) call.Call {
			return layertest.Request(in.Modern("docs"), wire.ReadResource, wire.Object("uri", uri))
		}
		serve(t, toolError, read("file:///a"))
		serve(t, toolError, read("file:///a"))
		require.Equal(t, "result", serve(t, nil, read("file:///b")).Outcome())
		reply := serve(t, nil, read("file:///a"))
		require.Equal(t, refused, reply.Outcome())
		require.Empty(t, reply.Failure().Tool)
	})
	for name, between := range map[string]call.HandlerFunc{"a result": nil, "an error": layertest.RPCError(-32602), "a rejection": layertest.Rejection(400, -32602)} {
		layertest.Run(t, "starts afresh after "+name, func(t *testing.T) {
			c := layertest.Tool(layertest.New(t, docs).Modern("docs"), "export")
			for _, script := range []call.HandlerFunc{toolError, between, toolError} {
				serve(t, script, c)
			}
			require.Equal(t, "result", serve(t, nil, c).Outcome())
		})
	}
	layertest.Run(t, "is not blamed for its upstream's failures", func(t *testing.T) {
		in := layertest.New(t, docs)
		for range 3 {
			require.NotEqual(t, refused, serve(t, serverError, layertest.Tool(in.Modern("docs"), "export")).Outcome())
		}
		require.Empty(t, in.Status("docs").Backoffs)
	})
}
