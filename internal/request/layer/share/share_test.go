package share

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
)

func TestRequestOverItsShare(t *testing.T) {
	layertest.Run(t, "is refused at once, while others go on", func(t *testing.T) {
		in, pool := layertest.New(t, "docs", "wiki"), descriptors.NewPool(128)
		hanging := Layer{Descriptors: pool, Next: call.HandlerFunc(func(ctx context.Context, _ call.ResponseWriter, _ call.Call) error {
			<-ctx.Done()
			return nil
		})}
		export := layertest.Tool(in.Modern("docs"), "export")
		var hung []*layertest.Reply
		reply := layertest.Start(t, hanging, export)
		for ; reply.Running() && len(hung) < 128; reply = layertest.Start(t, hanging, export) {
			hung = append(hung, reply)
		}
		require.Equal(t, "overloaded, executed: no", reply.Outcome())
		require.Equal(t, call.LimitDescriptors, reply.Failure().Limit)
		require.Zero(t, reply.Took)

		continued, bob := export, export
		continued.Message.Continues, bob.Client.Caller = true, in.Caller("bob")
		for name, c := range map[string]call.Call{
			"another tool": layertest.Tool(export, "search"), "another caller": bob, "another upstream": layertest.Tool(in.Modern("wiki"), "export"),
			"a continued call": continued, "an answer": layertest.Answer(export, "7"), "a cancellation": layertest.Cancellation(export),
		} {
			require.NoError(t, layertest.Serve(t, Layer{Descriptors: pool, Next: new(layertest.Next)}, c).Err, name)
		}

		for _, reply := range hung {
			reply.HangUp()
			reply.Wait()
		}
		require.Zero(t, pool.HeldFor("docs"))
	})
}
