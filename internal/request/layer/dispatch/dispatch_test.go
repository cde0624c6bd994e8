package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
)

const holdTimeout = 30 * time.Second

// fixture is the layer with the upstream "docs". Its next handler stands in for forward.
type fixture struct {
	*layertest.Instance
	layer *Layer
	docs  *layertest.Server

	mu   sync.Mutex
	sent []sent
	// refusing holds the addresses of the endpoints that turn calls away.
	refusing map[string]bool
}

type sent struct {
	tool, address string
	at            time.Time
}

func setUp(t *testing.T, entry string) *fixture {
	in := layertest.New(t, entry)
	in.SetCatalogue("docs", layertest.Offer{Tools: []string{"write"}})
	return fixtureOn(t, in)
}

func fixtureOn(t *testing.T, in *layertest.Instance) *fixture {
	f := &fixture{Instance: in, docs: in.Server("docs"), refusing: map[string]bool{}}
	f.layer = New(call.HandlerFunc(f.forward), in.Registry)
	t.Cleanup(f.layer.Close)
	return f
}

func (f *fixture) forward(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	f.mu.Lock()
	address := c.Upstream.Endpoint.Address()
	f.sent = append(f.sent, sent{c.Message.Name, address, time.Now()})
	refusing := f.refusing[address]
	f.mu.Unlock()
	if refusing {
		failure, _ := errors.AsType[*call.Failure](c.Explain(&upstream.Error{Fault: upstream.Unreachable, Description: "refused the connection"}))
		failure.Resendable = true
		return failure
	}
	if c.Message.Name == "slow" {
		time.Sleep(time.Minute)
	}
	return layertest.Result(`{}`).Serve(ctx, w, c)
}

// goAway stops the server of one endpoint, and begins its outage as forward would.
func (f *fixture) goAway(t *testing.T, index int) {
	f.Server([]string{"docs", "docs2", "docs3"}[index]).Stop()
	f.Upstream("docs").Pool.Endpoints()[index].Outage.Gone(t.Context(), time.Now(), holdTimeout)
}

func (f *fixture) start(t *testing.T, tool string) *layertest.Reply {
	return layertest.Start(t, f.layer, layertest.Tool(f.Modern("docs"), tool))
}

func (f *fixture) countByAddress() map[string]int {
	counts := map[string]int{}
	for _, s := range f.sentSoFar() {
		counts[s.address]++
	}
	return counts
}

func (f *fixture) sentSoFar() []sent {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sent
}

func TestWaitingCallsGoOnInOrderSoonAfterTheReturn(t *testing.T) {
	for _, calls := range []int{1, 50, maxWaiting} {
		layertest.Run(t, fmt.Sprint(calls, " calls"), func(t *testing.T) {
			f := setUp(t, "docs")
			f.goAway(t, 0)
			replies := make([]*layertest.Reply, calls)
			for i := range replies {
				replies[i] = f.start(t, fmt.Sprint(i))
				synctest.Wait()
			}
			layertest.Advance(4950*time.Millisecond + time.Millisecond) // just after a probe
			require.Empty(t, f.sentSoFar())
			require.InDelta(t, 33, f.docs.Dials(), 2, "a probe every 150 ms")
			require.Equal(t, map[string]int{"docs": calls}, f.layer.Waiting())

			f.docs.Start()
			back, sentAt := time.Now(), map[string]time.Time{}
			for _, reply := range replies {
				reply.Wait().Result()
			}
			together := map[time.Time]int{}
			for _, s := range f.sentSoFar() {
				sentAt[s.tool] = s.at
				together[s.at]++
				require.Less(t, s.at.Sub(back), 500*time.Millisecond)
				require.LessOrEqual(t, together[s.at], max(calls/5, minPerTick), "they do not all go at once")
			}
			for i := 1; i < calls; i++ {
				require.False(t, sentAt[fmt.Sprint(i)].Before(sentAt[fmt.Sprint(i-1)]), "call %d has overtaken", i)
			}
		})
	}
}

func TestSlowServerGetsAGrowingNumberOfCallsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "docs")
		f.goAway(t, 0)
		replies := make([]*layertest.Reply, 700)
		for i := range replies {
			replies[i] = f.start(t, "slow")
		}
		layertest.Advance(time.Second)
		f.docs.Start()
		for _, inFlight := range []int{100, 200, 400, 700} {
			layertest.Advance(time.Second)
			require.Len(t, f.sentSoFar(), inFlight)
		}
		for _, reply := range replies {
			reply.Wait().Result()
		}
	})
}

func TestHoldEndsAtOneTimeForTheWholeFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "docs")
		other := fixtureOn(t, f.Another())
		f.goAway(t, 0)
		first := f.start(t, "write")
		layertest.Advance(20 * time.Second)
		_, err := other.Registry.Locate(t.Context(), "docs", nil)
		require.NoError(t, err)
		second := other.start(t, "write")

		require.Equal(t, "unreachable, executed: no", first.Wait().Outcome())
		require.ErrorContains(t, second.Wait().Err, "within 30s (hold_timeout)")
		require.InDelta(t, holdTimeout, first.Took, float64(tick))
		require.InDelta(t, 10*time.Second, second.Took, float64(tick))
		layertest.Advance(tick)
		require.Equal(t, breaker.Open, f.Status("docs").Circuit.State)
		require.Empty(t, append(f.sentSoFar(), other.sentSoFar()...))
	})
}

func TestHoldingWorksWithoutTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "docs")
		f.Store.Stop()
		for range 2 {
			f.goAway(t, 0)
			reply := f.start(t, "write")
			layertest.Advance(10 * time.Second)
			require.True(t, reply.Running())
			f.docs.Start()
			reply.Wait().Result()
			layertest.Advance(time.Second)
		}
	})
}

func TestWaitingCallThatIsNoLongerWantedIsNeverSent(t *testing.T) {
	layertest.Run(t, "cancelled on another instance at the last moment", func(t *testing.T) {
		f := setUp(t, "docs")
		c := f.Connected("docs")
		f.goAway(t, 0)
		reply := layertest.Start(t, f.layer, layertest.Tool(c, "write"))
		layertest.Advance(time.Second - time.Millisecond)
		f.Another().Adopt(c).Client.Session.Cancel(t.Context(), "1")
		f.docs.Start()
		require.True(t, reply.Wait().Failure().Unwanted)
		require.Empty(t, f.sentSoFar())
	})
	layertest.Run(t, "at a function's time limit", func(t *testing.T) {
		f := setUp(t, "docs")
		f.goAway(t, 0)
		limited := call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			ctx, cancel := context.WithTimeoutCause(ctx, 9*time.Second, &platform.Cutoff{When: "in time"})
			defer cancel()
			return f.layer.Serve(ctx, w, c)
		})
		reply := layertest.Serve(t, limited, layertest.Tool(f.Modern("docs"), "write"))
		require.Equal(t, "timeout, executed: no", reply.Outcome())
		require.Equal(t, 9*time.Second, reply.Took)
	})
}

func TestKeptCallStopsWaitingWhenItsRequestEnds(t *testing.T) {
	for name, row := range map[string]struct {
		cause      error
		clientLeft bool
	}{
		"its client hangs up":     {context.Canceled, true},
		"the instance shuts down": {platform.ErrShutdown, false},
		"a function's time is up": {&platform.Cutoff{When: "in time"}, false},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "docs")
			f.goAway(t, 0)
			request, end := context.WithCancelCause(t.Context())
			c := layertest.Tool(f.Modern("docs"), "write")
			c.Kept = &call.Kept{Request: request, ID: c.Message.ID}
			reply := layertest.Start(t, f.layer, c)
			layertest.Advance(time.Second)
			end(row.cause)
			require.Equal(t, row.clientLeft, reply.Wait().Failure().Unwanted, "a client that is still there needs an answer")
			if !row.clientLeft {
				require.Equal(t, "timeout, executed: no", reply.Outcome())
			}
			require.Empty(t, f.sentSoFar())
		})
	}
}

func TestWhatWaitsIsBounded(t *testing.T) {
	for name, row := range map[string]struct{ calls, size int }{"in number": {maxWaiting, 1}, "in bytes": {4, maxWaitingBytes/4 - 100}} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "docs")
			f.goAway(t, 0)
			c := layertest.Request(f.Modern("docs"), wire.CallTool, `{"name":"write"}`)
			c.Message.Raw = []byte(strings.Repeat(" ", row.size))
			replies := make([]*layertest.Reply, row.calls)
			for i := range replies {
				replies[i] = layertest.Start(t, f.layer, c)
			}
			synctest.Wait()
			require.Equal(t, "overloaded, executed: no", layertest.Serve(t, f.layer, c).Outcome())
			f.docs.Start()
			for _, reply := range replies {
				reply.Wait().Result()
			}
		})
	}
}

func TestListingIsLeftToTheCatalogue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "docs")
		f.goAway(t, 0)
		reply := layertest.Serve(t, f.layer, layertest.Request(f.Modern("docs"), wire.ListTools, `{}`))
		require.True(t, reply.Failure().Reason.IsOutage())
		require.Zero(t, reply.Took)
	})
}

func TestBalance(t *testing.T) {
	addressOf := func(f *fixture, index int) string { return f.Upstream("docs").Pool.Endpoints()[index].Address() }
	callOften := func(t *testing.T, f *fixture) {
		for range 30 {
			reply := f.start(t, "write").Wait()
			reply.Result()
			require.Zero(t, reply.Took)
		}
	}
	layertest.Run(t, "spread takes each in turn", func(t *testing.T) {
		f := setUp(t, "docs*3")
		callOften(t, f)
		require.Equal(t, map[string]int{addressOf(f, 0): 10, addressOf(f, 1): 10, addressOf(f, 2): 10}, f.countByAddress())
	})
	layertest.Run(t, "and avoids a busy one", func(t *testing.T) {
		f := setUp(t, "docs*3")
		slow := f.start(t, "slow")
		synctest.Wait()
		callOften(t, f)
		require.Equal(t, 1, f.countByAddress()[f.sentSoFar()[0].address])
		slow.Wait()
	})
	layertest.Run(t, "failover takes the first that works, and goes back to it", func(t *testing.T) {
		f := setUp(t, "docs*3 {balance: failover}")
		f.goAway(t, 0)
		callOften(t, f)
		layertest.Advance(time.Second)
		f.docs.Start()
		f.start(t, "write").Wait() // this has it probed
		layertest.Advance(time.Second)
		callOften(t, f)
		require.Equal(t, map[string]int{addressOf(f, 0): 30, addressOf(f, 1): 31}, f.countByAddress())
	})
	layertest.Run(t, "a call that is turned away tries each of the others once", func(t *testing.T) {
		f := setUp(t, "docs*3")
		f.refusing[addressOf(f, 0)], f.refusing[addressOf(f, 1)] = true, true
		callOften(t, f)
		f.refusing[addressOf(f, 2)], f.sent = true, nil
		require.Equal(t, "unreachable, executed: no", f.start(t, "write").Wait().Outcome())
		require.Len(t, f.countByAddress(), 3)
		require.Len(t, f.sentSoFar(), 3)
	})
	layertest.Run(t, "it waits only when all are gone, until hold_timeout after the last", func(t *testing.T) {
		f := setUp(t, "docs*2")
		f.goAway(t, 0)
		layertest.Advance(20 * time.Second)
		f.goAway(t, 1)
		reply := f.start(t, "write")
		layertest.Advance(25 * time.Second)
		f.Server("docs2").Start()
		reply.Wait().Result()
	})
}
