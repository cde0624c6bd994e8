package keep

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
)

const (
	work    = 10 * time.Second
	keepFor = time.Minute

	write = `{"name":"write","arguments":{"a":1,"b":"x"}}`
	keyed = `{"name":"write","arguments":{"a":1},"_meta":{"breakwater/idempotency-key":"k"}}`
)

// fixture is the layer on two instances. Its next handler works for a while, and answers with the number of its run.
type fixture struct {
	*layertest.Instance
	a, b *Layer
	runs atomic.Int64
	// answer replaces the usual answer, unless it is nil.
	answer call.Handler
}

func setUp(t *testing.T) *fixture {
	f := &fixture{Instance: layertest.New(t, "docs {keep_result: 1m}")}
	keys, err := secret.Parse(secret.NewKey())
	require.NoError(t, err)
	calls := kept.Service{Store: f.Store.KeptCalls(), Keys: keys, Now: time.Now}
	f.a = &Layer{Next: call.HandlerFunc(f.serve), Calls: calls, Detached: f.Detached}
	f.b = &Layer{Next: call.HandlerFunc(f.serve), Calls: calls, Detached: f.Another().Detached}
	return f
}

func (f *fixture) serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	run := f.runs.Add(1)
	select {
	case <-time.After(work):
	case <-ctx.Done():
		return c.ExplainAfter(call.Attempt{Progress: call.MaybeSent}, upstream.Interrupted(ctx, true))
	}
	if f.answer != nil {
		return f.answer.Serve(ctx, w, c)
	}
	return layertest.Result(fmt.Sprintf(`{"run":%d,"text":"private"}`, run)).Serve(ctx, w, c)
}

func (f *fixture) request(params string) call.Call {
	return layertest.Request(f.Modern("docs"), wire.CallTool, params)
}

// leaveAfter serves a call whose client hangs up after a while.
func leaveAfter(t *testing.T, d time.Duration, l *Layer, c call.Call) {
	t.Helper()
	reply := layertest.Serve(t, call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		ctx, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		return l.Serve(ctx, w, c)
	}), c)
	require.Error(t, reply.Err)
	require.Equal(t, d, reply.Took)
}

func runOf(t *testing.T, l *Layer, c call.Call) int64 {
	t.Helper()
	reply := layertest.Serve(t, l, c)
	require.Equal(t, c.Message.ID, reply.Message().ID)
	return reply.Result().Get("run").Int()
}

func TestRepeatGetsTheAnswerOfTheCallThatItsClientLeft(t *testing.T) {
	for name, pause := range map[string]time.Duration{"while it runs": 0, "after it has ended": work + keepFor - 2*time.Second} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			leaveAfter(t, time.Second, f.a, f.request(write))
			layertest.Advance(pause)
			require.NotContains(t, strings.Join(f.Store.KeptTexts(), ""), "private")
			require.EqualValues(t, 1, runOf(t, f.b, f.request(`{"arguments":{ "b":"\u0078", "a":1 },"name":"write"}`)))
			require.EqualValues(t, 2, runOf(t, f.b, f.request(write)), "it is delivered once")
			synctest.Wait()
			require.Empty(t, f.Store.KeptTexts())
		})
	}
	layertest.Run(t, "also if the repeat is given up too", func(t *testing.T) {
		f := setUp(t)
		leaveAfter(t, time.Second, f.a, f.request(write))
		leaveAfter(t, 3*time.Second, f.b, f.request(write))
		require.EqualValues(t, 1, runOf(t, f.a, f.request(write)))
	})
	layertest.Run(t, "also if it comes before the cancellation has been noticed", func(t *testing.T) {
		f := setUp(t)
		c := layertest.Request(f.Connected("docs"), wire.CallTool, write)
		first := layertest.Start(t, f.a, c)
		layertest.Advance(time.Second + time.Millisecond)
		f.Another().Adopt(c).Client.Session.Cancel(t.Context(), c.Message.ID)
		require.EqualValues(t, 1, runOf(t, f.b, f.request(write)))
		require.True(t, first.Wait().Failure().Unwanted)
	})
}

func TestWhatIsANewCall(t *testing.T) {
	for name, next := range map[string]func(*fixture) call.Call{
		"another tool":    func(f *fixture) call.Call { return f.request(strings.Replace(write, "write", "erase", 1)) },
		"other arguments": func(f *fixture) call.Call { return f.request(strings.Replace(write, `"a":1`, `"a":2`, 1)) },
		"another caller": func(f *fixture) call.Call {
			c := f.request(write)
			c.Client.Caller = f.Caller("other")
			return c
		},
		"a repeat after keep_result": func(f *fixture) call.Call {
			layertest.Advance(work + keepFor)
			return f.request(write)
		},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			leaveAfter(t, time.Second, f.a, f.request(write))
			require.EqualValues(t, 2, runOf(t, f.b, next(f)))
		})
	}
	layertest.Run(t, "an equal call while the first client is waiting", func(t *testing.T) {
		f := setUp(t)
		first := layertest.Start(t, f.a, f.request(write))
		synctest.Wait()
		second := layertest.Serve(t, f.b, f.request(write))
		require.Equal(t, []int64{1, 2}, []int64{first.Wait().Result().Get("run").Int(), second.Result().Get("run").Int()})
		require.LessOrEqual(t, second.Took, work+1500*time.Millisecond)
	})
}

func TestKeyGetsTheFirstAnswerForTheWholePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		replies := make([]*layertest.Reply, 50)
		for i := range replies {
			replies[i] = layertest.Start(t, []*Layer{f.a, f.b}[i%2], f.request(keyed))
		}
		for _, reply := range replies {
			require.EqualValues(t, 1, reply.Wait().Result().Get("run").Int())
		}
		layertest.Advance(keepFor - time.Second)
		require.EqualValues(t, 1, runOf(t, f.b, layertest.Request(f.Connected("docs"), wire.CallTool, keyed)), "in either era")

		misused := layertest.Serve(t, f.b, layertest.Request(f.Connected("docs"), wire.CallTool, strings.Replace(keyed, `"a":1`, `"a":2`, 1)))
		require.Contains(t, misused.Message().ErrorText(), "other arguments")
		layertest.Advance(time.Second)
		require.EqualValues(t, 2, runOf(t, f.b, f.request(keyed)))
	})
}

func TestKeyLastsThroughTheRoundsOfAQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		f.answer = layertest.Result(`{"resultType":"input_required","requestState":"s"}`)
		for range 2 {
			require.Equal(t, "s", layertest.Serve(t, f.a, f.request(keyed)).Result().Get("requestState").Str)
		}
		f.answer = nil
		secondRound := strings.Replace(keyed, `"arguments"`, `"requestState":"s","arguments"`, 1)
		for _, params := range []string{secondRound, secondRound, keyed} {
			require.EqualValues(t, 2, runOf(t, f.b, f.request(params)))
		}
	})
}

func TestRepeatOfACallWithoutAnAnswer(t *testing.T) {
	for name, row := range map[string]struct {
		first   call.Handler
		outcome string
		runs    int
	}{
		"that did not run":       {layertest.Fail(call.NotSent, &upstream.Error{Fault: upstream.Unreachable}), "result", 2},
		"that may have run":      {layertest.Fail(call.MaybeSent, &upstream.Error{Fault: upstream.Broken}), "unknown", 1},
		"whose answer was large": {layertest.Result(`{"text":"` + strings.Repeat("x", kept.MaxAnswer) + `"}`), "too_large, executed: unknown", 1},
	} {
		for _, params := range []string{write, keyed} {
			layertest.Run(t, name, func(t *testing.T) {
				f := setUp(t)
				f.answer = row.first
				leaveAfter(t, time.Second, f.a, f.request(params))
				layertest.Advance(work)
				f.answer = nil
				reply := layertest.Serve(t, f.b, f.request(params))
				if row.outcome == "unknown" { // the first call's own error
					require.Equal(t, "unknown", reply.Message().Get("error.data.executed").Str)
				} else {
					require.Equal(t, row.outcome, reply.Outcome())
				}
				require.EqualValues(t, row.runs, f.runs.Load())
			})
		}
	}
}

// dying is the store as seen by an instance that dies after its first write.
type dying struct {
	kept.Store
	swaps atomic.Int64
}

func (d *dying) Swap(ctx context.Context, group string, s kept.Swap) (map[string]string, error) {
	if d.swaps.Add(1) > 1 {
		return nil, fleet.ErrStoreUnavailable
	}
	return d.Store.Swap(ctx, group, s)
}

func TestRepeatOfACallWhoseInstanceHasDiedDoesNotRun(t *testing.T) {
	for _, params := range []string{write, keyed} {
		layertest.Run(t, params, func(t *testing.T) {
			f := setUp(t)
			f.a.Calls.Store = &dying{Store: f.a.Calls.Store}
			first := layertest.Start(t, f.a, f.request(params))
			synctest.Wait()
			require.Equal(t, "upstream_error, executed: unknown", layertest.Serve(t, f.b, f.request(params)).Outcome())
			require.EqualValues(t, 1, f.runs.Load())
			first.Wait()
		})
	}
}

func TestWithoutTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		f.Store.Stop()
		require.ErrorIs(t, layertest.Serve(t, f.a, f.request(keyed)).Err, fleet.ErrStoreUnavailable)
		require.EqualValues(t, 1, runOf(t, f.a, f.request(write)))
	})
}

func TestBadKeyIsRefused(t *testing.T) {
	for _, key := range []string{`""`, `7`, `null`, `"` + strings.Repeat("k", maxKeyLen+1) + `"`} {
		layertest.Run(t, "", func(t *testing.T) {
			f := setUp(t)
			reply := layertest.Serve(t, f.a, layertest.Request(f.Connected("docs"), wire.CallTool, strings.Replace(keyed, `"k"`, key, 1)))
			require.Equal(t, wire.CodeInvalidParams, reply.Message().ErrorCode())
			require.Zero(t, f.runs.Load())
		})
	}
}

func TestCallThatIsNotKeptCostsNoRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		unset, onLambda := layertest.New(t, "docs"), f.request(write)
		onLambda.Client.Platform.Function = true
		for _, c := range []call.Call{layertest.Request(unset.Modern("docs"), wire.CallTool, keyed), onLambda} {
			require.Zero(t, f.Store.RoundTrips(func() { runOf(t, f.a, c) }))
		}
	})
}
