package limit

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/concurrency"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/backoff"
	"example.com/breakwater/internal/upstream/state"
)

// noStore has the limiter count by itself, which is all that one instance needs.
type noStore struct{}

func (noStore) Settle(context.Context, breaker.Key, concurrency.Report) (concurrency.Reply, error) {
	return concurrency.Reply{}, fleet.ErrStoreUnavailable
}

const slowTime = 10 * time.Second

// fixture is the layer with an upstream whose one permit is taken for slowTime.
type fixture struct {
	*layertest.Instance
	layer *Layer
	next  *layertest.Next
	write call.Call
}

func setUp(t *testing.T, queueTimeout string) *fixture {
	in := layertest.New(t, "docs {max_concurrency: 1, queue_timeout: "+queueTimeout+"}")
	next := &layertest.Next{Script: func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		if c.Message.Name == "slow" {
			time.Sleep(slowTime)
		}
		return layertest.Result(`{}`)(ctx, w, c)
	}}
	layer := &Layer{Next: next, Limiter: &concurrency.Limiter{Store: noStore{}, Now: time.Now}, Registry: in.Registry}
	t.Cleanup(layer.Limiter.Wait)
	c := in.Modern("docs")
	c.Upstream.Endpoint = c.Upstream.Pool.EndpointFor(upstream.Session{}) // as dispatch does
	layertest.Start(t, layer, layertest.Tool(c, "slow"))
	return &fixture{in, layer, next, layertest.Tool(c, "write")}
}

func TestCallAboveTheLimit(t *testing.T) {
	layertest.Run(t, "waits for a permit", func(t *testing.T) {
		f := setUp(t, "30s")
		f.write.Report = new(call.Report)
		reply := layertest.Serve(t, f.layer, f.write)
		require.Equal(t, "result", reply.Outcome())
		require.Equal(t, slowTime, reply.Took)
		require.Equal(t, slowTime, f.write.Report.Queued)
	})
	layertest.Run(t, "is refused by name after queue_timeout", func(t *testing.T) {
		f := setUp(t, "3s")
		reply := layertest.Serve(t, f.layer, f.write)
		require.Equal(t, "overloaded, executed: no", reply.Outcome())
		require.Equal(t, 3*time.Second, reply.Took)
		require.Equal(t, call.LimitConcurrency, reply.Failure().Limit)
		require.Positive(t, reply.Failure().RetryAfterMS)
		require.Contains(t, reply.Failure().Message, "within 3s (queue_timeout)")
		f.next.Only(t)
	})
	layertest.Run(t, "is not sent if its client has gone", func(t *testing.T) {
		f := setUp(t, "30s")
		reply := layertest.Start(t, f.layer, f.write)
		reply.HangUp()
		require.Zero(t, reply.Wait().Took)
		layertest.Advance(2 * slowTime)
		f.next.Only(t)
	})
	layertest.Run(t, "is not sent if its upstream has been disabled meanwhile", func(t *testing.T) {
		f := setUp(t, "30s")
		reply := layertest.Start(t, f.layer, f.write)
		f.SetAdmin("docs", state.Disabled)
		require.Equal(t, "disabled, executed: no", reply.Outcome())
		f.next.Only(t)
	})
	layertest.Run(t, "is not sent if its tool has begun to back off meanwhile, unless it is the trial", func(t *testing.T) {
		f := setUp(t, "30s")
		earlier, u := layertest.Start(t, f.layer, f.write), f.write.Upstream
		for range u.FailureThreshold {
			u.Backoffs.Failed(t.Context(), backoff.Subject{ID: f.write.BackoffID()}, u.Policy())
		}
		trial := layertest.Start(t, f.layer, f.write)
		require.Equal(t, "circuit_open, executed: no", earlier.Outcome())
		require.Equal(t, "result", trial.Outcome())
	})
	layertest.Run(t, "does not wait to hear that the circuit is open", func(t *testing.T) {
		f := setUp(t, "30s")
		f.SetCircuit("docs", breaker.Circuit{State: breaker.Open, Generation: 1, RetryAt: time.Now().Add(time.Minute)})
		reply := layertest.Serve(t, f.layer, f.write)
		require.Equal(t, "circuit_open, executed: no", reply.Outcome())
		require.Zero(t, reply.Took)
	})
}

func TestOnlyWorkWaits(t *testing.T) {
	layertest.Run(t, "while the permit is taken", func(t *testing.T) {
		f := setUp(t, "30s")
		c := f.Legacy("docs")
		for _, c := range []call.Call{
			layertest.Answer(c, "7"), layertest.Cancellation(c), layertest.Request(c, wire.Ping, `{}`),
			layertest.Request(c, wire.ListTools, `{}`), layertest.Request(c, wire.Initialize, layertest.Hello),
		} {
			reply := layertest.Serve(t, f.layer, c)
			require.NoError(t, reply.Err)
			require.Zero(t, reply.Took, string(c.Message.Raw))
		}
	})
}
