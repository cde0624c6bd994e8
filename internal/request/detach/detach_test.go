package detach_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream"
)

const capabilities = `{"elicitation":{}}`

var (
	question = wire.Inspect([]byte(layertest.Question))
	progress = wire.Inspect([]byte(mcptest.Progress))
)

// receiver writes a question as the result {"state": ...}.
type receiver struct{ call.ResponseWriter }

func (r receiver) Notify(m wire.Message) error { return call.Send(r.ResponseWriter, m) }

func (r receiver) Ask(_ wire.Message, state string) error {
	return r.Answer(wire.NewResult("1", wire.Object("state", state)))
}

func (r receiver) Answer(m wire.Message) error {
	return r.ResponseWriter.Answer(sse.Event{Data: m.Raw}, true)
}

// fixture is a call of the tool "a", whose upstream the test plays.
type fixture struct {
	*layertest.Instance
	t    *testing.T
	call call.Call

	// ctx and w are what the next layer was given. That layer returns the error that the test sends on end.
	ctx context.Context
	w   call.ResponseWriter
	end chan error
	// delivered holds the answers that have reached the upstream.
	delivered []string
}

func setUp(t *testing.T) *fixture {
	in := layertest.New(t, "docs", "wiki")
	in.SetCatalogue("docs", layertest.Offer{})
	return &fixture{Instance: in, t: t, call: layertest.Tool(in.Modern("docs"), "a"), end: make(chan error)}
}

func (f *fixture) start() *layertest.Reply {
	next := call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, _ call.Call) error {
		f.ctx, f.w = ctx, w
		select {
		case err := <-f.end:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	return layertest.Start(f.t, call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		return f.Detached.Run(ctx, receiver{w}, next, c, capabilities)
	}), f.call)
}

// ask starts the call, has the upstream ask a question, and returns the requestState.
func (f *fixture) ask() string {
	reply := f.start()
	f.send(question)
	return reply.Result().Get("state").Str
}

func (f *fixture) send(m wire.Message) { require.NoError(f.t, call.Send(f.w, m)) }

func (f *fixture) finish() {
	require.NoError(f.t, f.w.Answer(sse.Event{Data: wire.NewResult("1", `{"done":true}`).Raw}, true))
	f.end <- nil
}

func retry(c call.Call, tool, state string) call.Call {
	return layertest.Request(c, wire.CallTool, fmt.Sprintf(`{"name":%q,"requestState":%q,"inputResponses":{"input":{"action":"accept"}}}`, tool, state))
}

// serve continues the call on another instance.
func (f *fixture) serve(c call.Call) *layertest.Reply {
	other := &detach.Calls{Mail: mailbox.Service{Store: f.Store}, Now: time.Now}
	return layertest.Start(f.t, call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		return other.Continue(ctx, receiver{w}, c, func(answer wire.Message, capabilities string) error {
			f.delivered = append(f.delivered, string(answer.Raw)+" with "+capabilities)
			return nil
		})
	}), c)
}

func (f *fixture) answer(state string) *layertest.Reply { return f.serve(retry(f.call, "a", state)) }

func TestCallWithoutAQuestionStaysWithItsRequest(t *testing.T) {
	layertest.Run(t, "and costs no round trip", func(t *testing.T) {
		f := setUp(t)
		require.Zero(t, f.Store.RoundTrips(func() {
			reply := f.start()
			f.send(progress)
			f.finish()
			require.True(t, reply.Result().Get("done").Bool())
			require.Equal(t, []wire.Method{wire.Progress}, reply.Methods())
		}))
	})
	layertest.Run(t, "and ends with it", func(t *testing.T) {
		reply := setUp(t).start()
		reply.HangUp()
		require.ErrorIs(t, reply.Wait().Err, context.Canceled)
	})
	layertest.Run(t, "even if it panics", func(t *testing.T) {
		f := setUp(t)
		panics := call.HandlerFunc(func(context.Context, call.ResponseWriter, call.Call) error { panic("a bug") })
		require.ErrorContains(t, f.Detached.Run(t.Context(), receiver{}, panics, f.call, capabilities), "panicked: a bug")
	})
}

func TestCallIsContinuedFromQuestionToQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		layertest.Advance(29 * time.Minute)
		second := f.answer(state)
		require.Equal(t, []string{`{"jsonrpc":"2.0","id":7,"result":{"action":"accept"}} with ` + capabilities}, f.delivered)

		f.send(progress)
		f.send(question.WithID("8"))
		third := f.answer(second.Result().Get("state").Str)
		require.Equal(t, []wire.Method{wire.Progress}, second.Methods())
		require.Contains(t, f.delivered[1], `"id":8`)

		f.finish()
		require.True(t, third.Result().Get("done").Bool())
		require.Zero(t, f.Store.Mailboxes())
	})
}

func TestStateWorksOnceAndOnlyForItsCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		state, bob := f.ask(), f.call
		bob.Client.Caller = f.Caller("bob")
		for name, c := range map[string]call.Call{
			"another caller":   retry(bob, "a", state),
			"another tool":     retry(f.call, "b", state),
			"another upstream": retry(f.Modern("wiki"), "a", state),
			"a made-up state":  retry(f.call, "a", "token.0"),
			"another slot":     retry(f.call, "a", state+"1"),
			"no slot":          retry(f.call, "a", "token"),
		} {
			require.ErrorIs(t, f.serve(c).Wait().Err, detach.ErrBadState, name)
		}
		withoutAnswer := layertest.Request(f.call, wire.CallTool, fmt.Sprintf(`{"name":"a","requestState":%q}`, state))
		require.Equal(t, state, f.serve(withoutAnswer).Result().Get("state").Str, "the question is asked again")
		require.Empty(t, f.delivered)

		require.True(t, f.answer(state).Running())
		require.ErrorIs(t, f.answer(state).Wait().Err, detach.ErrBadState)
		require.Len(t, f.delivered, 1)
	})
}

func TestUpstreamIsNotSilentWhileItsQuestionIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		asker := f.w.(call.Asker)
		require.True(t, asker.CanAsk("elicitation/create"))
		require.False(t, asker.CanAsk("sampling/createMessage"))
		open, _ := asker.AwaitsAnswer(t.Context())
		require.True(t, open)

		layertest.Advance(time.Minute)
		f.answer(state)
		open, at := asker.AwaitsAnswer(t.Context())
		require.False(t, open)
		require.Zero(t, time.Since(at))

		f.send(question.WithID("8"))
		f.send(wire.NewCancellation("8", "no longer needed"))
		open, _ = asker.AwaitsAnswer(t.Context())
		require.False(t, open, "the upstream has withdrawn its second question")
	})
}

// mortalStore is the store as one instance sees it. Once that instance has died, its writes go nowhere.
type mortalStore struct {
	mailbox.Store
	dies time.Time
}

func (s mortalStore) PutMail(ctx context.Context, id string, lifetime time.Duration, slots mailbox.Slots) error {
	if time.Now().After(s.dies) {
		return fleet.ErrStoreUnavailable
	}
	return s.Store.PutMail(ctx, id, lifetime, slots)
}

func TestHolderIsTakenForDeadAfterEightSeconds(t *testing.T) {
	for name, row := range map[string]struct {
		answerAfter, waits time.Duration
		delivered          int
	}{
		"while the client waits for the result": {0, 8 * time.Second, 1},
		"before the client answers":             {8 * time.Second, 0, 0},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t)
			f.Detached.Mail.Store = mortalStore{f.Store, time.Now()}
			state := f.ask()
			layertest.Advance(row.answerAfter)
			reply := f.answer(state)
			require.Equal(t, "upstream_error, executed: unknown", reply.Outcome())
			require.ErrorContains(t, reply.Err, "went away")
			require.Len(t, f.delivered, row.delivered)
			require.GreaterOrEqual(t, reply.Took, row.waits)
			require.Less(t, reply.Took, row.waits+250*time.Millisecond, "one poll later at most")
		})
	}
}

func TestStoreThatStalls(t *testing.T) {
	layertest.Run(t, "a notification that timed out but landed does not displace the answer", func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		f.Store.LoseReplies(1)
		f.send(progress)
		f.finish()
		reply := f.answer(state)
		require.True(t, reply.Result().Get("done").Bool())
		require.Equal(t, []wire.Method{wire.Progress}, reply.Methods())
	})
	layertest.Run(t, "a question that timed out but landed is asked once", func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		f.Store.LoseReplies(1)
		f.send(question.WithID("8"))
		last := f.answer(f.answer(state).Result().Get("state").Str)
		f.finish()
		require.True(t, last.Result().Get("done").Bool())
	})
	layertest.Run(t, "an answer that arrives during the stall gets through", func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		f.Store.Stop()
		reply := f.answer(state)
		layertest.Advance(4 * time.Second)
		f.Store.Start()
		layertest.Advance(time.Second)
		f.finish()
		require.True(t, reply.Result().Get("done").Bool())
	})
	layertest.Run(t, "the state survives a retry that got a 503", func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		f.Store.Stop()
		require.ErrorIs(t, f.answer(state).Wait().Err, fleet.ErrStoreUnavailable)
		f.Store.Start()
		reply := f.answer(state)
		f.finish()
		reply.Result()
	})
	layertest.Run(t, "a call that cannot be detached may have run", func(t *testing.T) {
		f := setUp(t)
		f.start()
		f.Store.Stop()
		err := call.Send(f.w, question)
		require.True(t, upstream.AsError(err).MayHaveRun())
		require.NotErrorIs(t, err, fleet.ErrStoreUnavailable, "a 503 would say that it has not")
	})
}

func TestHowADetachedCallEnds(t *testing.T) {
	layertest.Run(t, "its failure reaches the client", func(t *testing.T) {
		f := setUp(t)
		reply := f.answer(f.ask())
		f.end <- f.call.ExplainAfter(call.Attempt{Progress: call.Relayed}, upstream.TimedOut("hung"))
		require.Equal(t, `["timeout","unknown"]`, reply.Wait().Message().Get("error.data.[reason,executed]").Raw)
	})
	for name, giveUp := range map[string]func(*fixture, string){
		"the client hangs up": func(f *fixture, state string) { f.answer(state).HangUp() },
		"the retry is refused": func(f *fixture, state string) {
			require.Error(f.t, f.Detached.Refuse(f.t.Context(), retry(f.call, "a", state), &upstream.Error{}))
		},
	} {
		layertest.Run(t, "within a second if "+name, func(t *testing.T) {
			f := setUp(t)
			giveUp(f, f.ask())
			layertest.Advance(time.Second)
			require.ErrorIs(t, context.Cause(f.ctx), session.ErrCancelled)
		})
	}
	layertest.Run(t, "at the end of the drain", func(t *testing.T) {
		f := setUp(t)
		f.ask()
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		began := time.Now()
		f.Detached.Wait(ctx)
		require.Equal(t, 30*time.Second, time.Since(began))
		require.Equal(t, platform.ErrShutdown, context.Cause(f.ctx))
	})
}

func TestBounds(t *testing.T) {
	layertest.Run(t, "1,000 calls for each caller", func(t *testing.T) {
		f := setUp(t)
		for range 1000 {
			f.ask()
		}
		f.start()
		require.ErrorContains(t, call.Send(f.w, question), "has left 1000 calls running")
		f.call.Client.Caller = f.Caller("bob")
		require.NotEmpty(t, f.ask())
	})
	layertest.Run(t, "10,000 messages, but the answer is never dropped", func(t *testing.T) {
		f := setUp(t)
		state := f.ask()
		for range 10_010 {
			f.send(progress)
		}
		f.finish()
		reply := f.answer(state)
		reply.Result()
		require.Len(t, reply.Events(), 10_000-1) // the question was the first
	})
}
