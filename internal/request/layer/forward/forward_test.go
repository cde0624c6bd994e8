package forward

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/upstream/state"
)

// fixture is the layer with one upstream, "docs". Its tool "read" is read-only, and "write" is not.
type fixture struct {
	*layertest.Instance
	layer *Layer
	docs  *layertest.Server
}

func setUp(t *testing.T, keys string) fixture {
	in := layertest.New(t, "docs {"+keys+"}")
	in.SetCatalogue("docs", layertest.Offer{Tools: []string{`{"name":"read","annotations":{"readOnlyHint":true}}`, "write"}})
	return fixture{in, layerOn(in), in.Server("docs")}
}

func layerOn(in *layertest.Instance) *Layer {
	return &Layer{Registry: in.Registry, Sessions: in.Sessions, Listeners: in.Listeners, Drain: in.Drain, Now: time.Now}
}

type script = func(*mcptest.Exchange)

var (
	succeed script = (*mcptest.Exchange).Succeed
	hang    script = (*mcptest.Exchange).Hang
	drop    script = (*mcptest.Exchange).Drop
)

// after returns a script that sends an event, and then runs another script.
func after(id, data string, then script) script {
	return func(x *mcptest.Exchange) {
		x.Event(id, data)
		then(x)
	}
}

func TestMessagesArriveAsTheyWereSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		const result = `{"n":9007199254740993, "x":1.0}`
		f.docs.On("write", after("", mcptest.Progress, mcptest.Result(result)))
		c := layertest.Request(f.Connected("docs"), wire.CallTool, `{"name":"write", "arguments":{"n":1e2}}`)
		c = layertest.WithHeader(layertest.WithHeader(c, "Traceparent", "trace"), "Cookie", "secret")

		reply := layertest.Serve(t, f.layer, c)
		require.Equal(t, result, reply.Result().Raw)
		require.Equal(t, mcptest.Progress, string(reply.Sent()[0].Raw))
		got := f.docs.Requests("write")[0]
		require.Equal(t, string(c.Message.Raw), got.Body)
		require.Equal(t, string(c.Upstream.Session.Record().Upstream.ID), got.Session)
		require.Equal(t, "trace", got.Header.Get("Traceparent"))
		require.Empty(t, got.Header.Get("Cookie"))
	})
}

func TestWhatIsSentAgain(t *testing.T) {
	serverError := mcptest.Status(http.StatusInternalServerError)
	for name, row := range map[string]struct {
		method  wire.Method
		params  string
		script  script
		tries   int
		outcome string
	}{
		"a write after a reset":         {wire.CallTool, `{"name":"write"}`, drop, 1, "upstream_error, executed: unknown"},
		"a write after a 5xx":           {wire.CallTool, `{"name":"write"}`, serverError, 1, "upstream_error, executed: unknown"},
		"an unlisted tool":              {wire.CallTool, `{"name":"new"}`, drop, 1, "upstream_error, executed: unknown"},
		"a read-only tool":              {wire.CallTool, `{"name":"read"}`, layertest.InTurn(drop, serverError, succeed), 3, "result"},
		"a listing":                     {wire.ListTools, `{}`, layertest.InTurn(drop, succeed), 2, "result"},
		"a read that keeps failing":     {wire.ReadResource, `{"uri":"a:b"}`, drop, 3, "upstream_error, executed: unknown"},
		"a read with a requestState":    {wire.GetPrompt, `{"name":"p","requestState":"s"}`, drop, 1, "upstream_error, executed: unknown"},
		"a read that has sent progress": {wire.CallTool, `{"name":"read"}`, after("", mcptest.Progress, drop), 1, "upstream_error, executed: unknown"},
		"a rejection":                   {wire.ListTools, `{}`, mcptest.Status(http.StatusBadRequest), 1, "HTTP 400"},
		"a rejection of a second try":   {wire.ListTools, `{}`, layertest.InTurn(drop, mcptest.Status(http.StatusBadRequest)), 2, "upstream_error, executed: unknown"},
		"discover at a legacy server":   {wire.Discover, `{}`, mcptest.Status(http.StatusMethodNotAllowed), 1, "HTTP 400"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On(mcptest.Everything, row.script)
			require.Equal(t, row.outcome, layertest.Serve(t, f.layer, layertest.Request(f.Modern("docs"), row.method, row.params)).Outcome())
			require.Equal(t, row.tries, f.timesSent())
		})
	}
}

func TestUndeliveredCallIsTriedThreeTimesAndCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.Stop()
		reply := layertest.Serve(t, f.layer, layertest.Tool(f.Modern("docs"), "write"))
		require.Equal(t, "unreachable, executed: no", reply.Outcome())
		require.Equal(t, 3, f.docs.Dials())
		require.InEpsilon(t, 50*time.Millisecond+100*time.Millisecond, reply.Took, 0.2)
		require.Equal(t, 1, f.Status("docs").Circuit.Failures)
	})
}

func TestInitializeOpensTheClientsSession(t *testing.T) {
	initialize := func(t *testing.T, f fixture) *layertest.Reply {
		return layertest.Serve(t, f.layer, layertest.Request(f.Legacy("docs"), wire.Initialize, layertest.Hello))
	}
	layertest.Run(t, "under an id of the gateway's", func(t *testing.T) {
		f := setUp(t, "")
		require.True(t, initialize(t, f).Session().WellFormed())
		require.Equal(t, 1, f.Store.Sessions())
	})
	layertest.Run(t, "in the configured revision", func(t *testing.T) {
		require.Equal(t, "2025-06-18", initialize(t, setUp(t, "protocol: '2025-06-18'")).Result().Get("protocolVersion").Str)
	})
	layertest.Run(t, "or leaves none behind without the store", func(t *testing.T) {
		f := setUp(t, "")
		f.Store.Stop()
		require.ErrorIs(t, initialize(t, f).Err, fleet.ErrStoreUnavailable)
		require.Equal(t, []string{"initialize", mcptest.Delete}, f.docs.Names())
	})
	layertest.Run(t, "or finds the upstream modern", func(t *testing.T) {
		f := setUp(t, "")
		f.docs.SpeakOnly(mcptest.Modern)
		require.ErrorIs(t, initialize(t, f).Err, call.ErrOtherEra)
		require.Zero(t, f.Store.Sessions())
	})
}

func TestHandshakeEndsItsOwnSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		handshake, err := f.layer.Handshake(t.Context(), layertest.Request(f.Modern("docs"), wire.Discover, "{}"))
		require.NoError(t, err)
		require.True(t, handshake.Offers("tools"))
		require.Equal(t, []string{"initialize", "notifications/initialized", mcptest.Delete}, f.docs.Names())
	})
}

func TestLostSessionIsHealed(t *testing.T) {
	for name, status := range map[string]int{"404": http.StatusNotFound, "400": http.StatusBadRequest} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			c := f.Connected("docs")
			layertest.Serve(t, f.layer, layertest.Request(c, wire.SetLevel, `{"level":"error"}`)).Result()
			f.docs.ForgetSessions(status)

			layertest.Serve(t, f.layer, layertest.Tool(c, "write")).Result()
			require.Equal(t, 1, f.docs.Count("write"))
			require.Equal(t, 2, f.docs.Count("logging/setLevel"), "the new session has the level too")
			require.Zero(t, f.Status("docs").Circuit.Failures)
		})
	}
	layertest.Run(t, "but not for ever", func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On("write", mcptest.Status(http.StatusNotFound))
		f.docs.On("ping", mcptest.Status(http.StatusNotFound))
		f.docs.On("tools/list", mcptest.Status(http.StatusNotFound))
		require.Equal(t, "upstream_error, executed: no", layertest.Serve(t, f.layer, layertest.Tool(f.Connected("docs"), "write")).Outcome())
		require.Equal(t, 3, f.docs.Count("write"))
		require.Equal(t, 1, f.Status("docs").Circuit.Failures)
	})
	layertest.Run(t, "but not for a cancellation", func(t *testing.T) {
		f := setUp(t, "")
		c := f.Connected("docs")
		f.docs.ForgetSessions(http.StatusNotFound)
		require.Equal(t, "no answer", layertest.Serve(t, f.layer, layertest.Cancellation(c)).Outcome())
		require.Equal(t, 1, f.docs.Count("initialize"))
	})
	layertest.Run(t, "but a call that was cancelled meanwhile is not sent", func(t *testing.T) {
		f := setUp(t, "")
		c := f.Connected("docs")
		f.docs.ForgetSessions(http.StatusNotFound)
		f.docs.On("initialize", slowly(time.Second, succeed))
		reply := layertest.Start(t, f.layer, layertest.Tool(c, "write"))
		f.Another().Adopt(c).Client.Session.Cancel(t.Context(), "1")
		require.ErrorIs(t, reply.Failure().Err, session.ErrCancelled)
		require.Zero(t, f.docs.Count("write"))
	})
}

func TestWhatIsCancelledAtTheUpstream(t *testing.T) {
	onItsOwnRoute := func(f fixture) call.Call { return f.Connected("docs") }
	onAggregate := func(f fixture) call.Call {
		return f.Sessions.Attach(context.Background(), f.Unopened(layertest.All).To(f.Upstream("docs")))
	}
	translated := func(f fixture) call.Call {
		return f.Sessions.AttachShared(context.Background(), f.Modern("docs"), "{}")
	}
	modern := func(f fixture) call.Call { return f.Modern("docs") }
	for name, row := range map[string]struct {
		client        func(fixture) call.Call
		event         string // the id of an event that the upstream sends before it hangs
		cause         error  // ends the call's context after a minute, unless it is nil
		outcome       string
		cancellations int
	}{
		"a timeout":                             {onItsOwnRoute, "", nil, "timeout, executed: unknown", 1},
		"a timeout at a modern upstream":        {modern, "", nil, "timeout, executed: unknown", 0},
		"a legacy client that hangs up":         {onItsOwnRoute, "", context.Canceled, "upstream_error, executed: unknown", 0},
		"a modern client that hangs up":         {translated, "", context.Canceled, "upstream_error, executed: unknown", 1},
		"a cancellation on /mcp":                {onAggregate, "", session.ErrCancelled, "upstream_error, executed: unknown", 1},
		"a shutdown":                            {onItsOwnRoute, "", platform.ErrShutdown, "timeout, executed: unknown", 1},
		"a shutdown, if the client can resume":  {onItsOwnRoute, "e1", platform.ErrShutdown, "no answer", 0},
		"a timeout, even if the client resumes": {onItsOwnRoute, "e1", nil, "timeout, executed: unknown", 1},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On("write", after(row.event, mcptest.Progress, hang))
			reply := layertest.Serve(t, endedAfter(time.Minute, row.cause, f.layer), layertest.Tool(row.client(f), "write"))
			require.Equal(t, row.outcome, reply.Outcome())
			require.Equal(t, row.cancellations, f.docs.Count("notifications/cancelled"))
			for _, got := range f.docs.Requests("notifications/cancelled") {
				require.Equal(t, "1", got.Get("params.requestId").Raw)
			}
		})
	}
}

// endedAfter wraps h so that its context ends after d, with the given cause. With a nil cause the context is left alone.
func endedAfter(d time.Duration, cause error, h call.Handler) call.HandlerFunc {
	return func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		if cause != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, d, cause)
			defer cancel()
		}
		return h.Serve(ctx, w, c)
	}
}

func TestAdmission(t *testing.T) {
	admin := func(to state.AdminState) func(fixture) { return func(f fixture) { f.SetAdmin("docs", to) } }
	for why, block := range map[string]func(fixture){
		"disabled":      admin(state.Disabled),
		"quarantined":   admin(state.Quarantined),
		"auto_disabled": admin(state.AutoDisabled),
		"circuit_open": func(f fixture) {
			f.SetCircuit("docs", breaker.Circuit{State: breaker.Open, RetryAt: time.Now().Add(time.Minute)})
		},
		"rate_limited": func(f fixture) {
			f.SetCircuit("docs", breaker.Circuit{State: breaker.Closed, PausedUntil: time.Now().Add(time.Minute)})
		},
	} {
		layertest.Run(t, why, func(t *testing.T) {
			f := setUp(t, "")
			c := f.Connected("docs")
			block(f)
			require.Equal(t, why+", executed: no", layertest.Serve(t, f.layer, layertest.Tool(c, "write")).Outcome())
			require.Zero(t, f.docs.Count("write"))

			require.NoError(t, layertest.Serve(t, f.layer, layertest.Cancellation(c)).Err)
			require.Equal(t, 1, f.docs.Count("notifications/cancelled"), "an earlier call can still be cancelled")
		})
	}
}

func TestWhatCountsAgainstTheCircuit(t *testing.T) {
	for name, row := range map[string]struct {
		script   script
		failures int
		checked  bool
	}{
		"a reset":          {drop, 1, true},
		"a timeout":        {hang, 1, true},
		"a 5xx":            {mcptest.Status(http.StatusBadGateway), 1, true},
		"not JSON-RPC":     {func(x *mcptest.Exchange) { x.Respond(http.StatusOK, "<html>") }, 1, true},
		"an isError":       {mcptest.Result(`{"isError":true}`), 0, false},
		"a JSON-RPC error": {func(x *mcptest.Exchange) { x.Respond(http.StatusInternalServerError, x.ErrorMessage(-32603, "no")) }, 0, false},
		"401":              {mcptest.Status(http.StatusUnauthorized), 0, true},
		"403":              {mcptest.Status(http.StatusForbidden), 0, false},
		"404 for one tool": {mcptest.Status(http.StatusNotFound), 0, true},
		"429":              {mcptest.Status(http.StatusTooManyRequests), 0, false},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On(mcptest.Everything, row.script)
			require.False(t, isIsolated(layertest.Serve(t, f.layer, layertest.Tool(f.Modern("docs"), "write"))))
			require.Equal(t, row.failures, f.Status("docs").Circuit.Failures)
			require.Equal(t, row.checked, f.Status("docs").Wakes > 0, "a check is asked for")
		})
		layertest.Run(t, name+" at an upstream that is alive", func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On("write", row.script)
			for _, c := range []call.Call{f.Modern("docs"), f.Connected("docs")} {
				require.Equal(t, row.failures > 0, isIsolated(layertest.Serve(t, f.layer, layertest.Tool(c, "write"))))
			}
			require.Zero(t, f.Status("docs").Circuit.Failures)
		})
	}
}

func isIsolated(reply *layertest.Reply) bool {
	failure, ok := errors.AsType[*call.Failure](reply.Err)
	return ok && failure.Isolated
}

// timesSent counts the requests with the client's id, which leaves out the gateway's probes.
func (f fixture) timesSent() (count int) {
	for _, r := range f.docs.All() {
		if r.Get("id").Raw == "1" {
			count++
		}
	}
	return count
}

func TestTrial(t *testing.T) {
	onTrial := func(t *testing.T) fixture {
		f := setUp(t, "")
		f.SetCircuit("docs", breaker.Circuit{State: breaker.Open, RetryAt: time.Now()})
		return f
	}
	layertest.Run(t, "holds back other calls until its first message", func(t *testing.T) {
		f := onTrial(t)
		f.docs.On("write", slowly(time.Second, after("", mcptest.Progress, hang)))
		trial, other := layertest.Start(t, f.layer, layertest.Tool(f.Modern("docs"), "write")), layertest.Tool(f.Modern("docs"), "read")
		require.Equal(t, "circuit_open, executed: no", layertest.Serve(t, f.layer, other).Outcome())
		layertest.Advance(time.Second)
		layertest.Serve(t, f.layer, other).Result()
		require.True(t, trial.Running())
	})
	layertest.Run(t, "is not retried", func(t *testing.T) {
		f := onTrial(t)
		f.docs.Stop()
		layertest.Serve(t, f.layer, layertest.Tool(f.Modern("docs"), "read"))
		require.Equal(t, 1, f.docs.Dials())
		require.Equal(t, breaker.Open, f.Status("docs").Circuit.State)
	})
	layertest.Run(t, "gives way within a second of its cancellation", func(t *testing.T) {
		f := onTrial(t)
		f.docs.On("write", hang)
		c := f.Connected("docs")
		trial := layertest.Start(t, f.layer, layertest.Tool(c, "write"))
		layertest.Serve(t, f.layer, layertest.Cancellation(c))
		require.Equal(t, time.Second, trial.Wait().Took)
		layertest.Serve(t, f.layer, layertest.Tool(c, "read")).Result()
	})
}

// askAndWait scripts "write" to ask a question, and to succeed once the server has got any answer.
func (f fixture) askAndWait() {
	answered := make(chan struct{})
	f.docs.On(mcptest.Answer, func(x *mcptest.Exchange) {
		x.Succeed()
		close(answered)
	})
	f.docs.On("write", after("", layertest.Question, func(x *mcptest.Exchange) {
		x.Await(answered)
		x.Succeed()
	}))
}

func TestQuestions(t *testing.T) {
	layertest.Run(t, "are answered under the upstream's id, through any instance", func(t *testing.T) {
		f := setUp(t, "")
		f.askAndWait()
		c, other := f.Connected("docs"), f.Another()
		reply := layertest.Start(t, f.layer, layertest.Tool(c, "write"))
		answer := layertest.Answer(other.Sessions.Attach(t.Context(), other.Adopt(c)), reply.Sent()[0].ID)
		require.NoError(t, layertest.Serve(t, layerOn(other), answer).Err)
		reply.Result()
		require.Equal(t, `{"jsonrpc":"2.0","id":7,"result":{"action":"accept"}}`, f.docs.Requests(mcptest.Answer)[0].Body)
	})
	layertest.Run(t, "are declined for a client that takes no stream", func(t *testing.T) {
		f := setUp(t, "")
		f.askAndWait()
		reply := layertest.Serve(t, layertest.JSONOnly(f.layer), layertest.Tool(f.Connected("docs"), "write"))
		reply.Result()
		require.Empty(t, reply.Events())
		require.True(t, f.docs.Requests(mcptest.Answer)[0].Get("error").Exists())
	})
	layertest.Run(t, "of a lost session are never answered in the new one", func(t *testing.T) {
		f := setUp(t, "")
		f.askAndWait()
		c := f.Connected("docs")
		question := layertest.Start(t, f.layer, layertest.Tool(c, "write")).Sent()[0]
		f.docs.ForgetSessions(http.StatusNotFound)
		layertest.Serve(t, f.layer, layertest.Tool(c, "read")).Result()
		require.ErrorIs(t, layertest.Serve(t, f.layer, layertest.Answer(c, question.ID)).Failure().Err, call.ErrStaleAnswer)
		require.ErrorIs(t, layertest.Serve(t, f.layer, layertest.Answer(c, "7")).Err, call.ErrUnexpectedAnswer)
		require.Zero(t, f.docs.Count(mcptest.Answer))
	})
}

// resumption returns the GET with which a client resumes request 1 after the last event of a reply.
func resumption(c call.Call, cut *layertest.Reply) call.Call {
	events := cut.Events()
	return layertest.WithHeader(c, "Last-Event-ID", events[len(events)-1].ID).With(wire.Message{Kind: wire.Request, ID: "1"})
}

func TestCutStreamIsResumed(t *testing.T) {
	const answer = `{"jsonrpc":"2.0","id":1,"result":{"resumed":true}}`
	cutOnce := func(t *testing.T) fixture {
		f := setUp(t, "")
		f.docs.On("write", func(x *mcptest.Exchange) { x.Event("e1", mcptest.Progress) })
		f.docs.On(mcptest.Get, func(x *mcptest.Exchange) { x.Event("e2", answer) })
		return f
	}
	layertest.Run(t, "by a legacy client", func(t *testing.T) {
		f := cutOnce(t)
		c := f.Connected("docs")
		cut := layertest.Serve(t, f.layer, layertest.Tool(c, "write"))
		require.Equal(t, "no answer", cut.Outcome())
		require.True(t, layertest.Serve(t, call.HandlerFunc(f.layer.Resume), resumption(c, cut)).Result().Get("resumed").Bool())
		require.Equal(t, "e1", f.docs.Requests(mcptest.Get)[0].Header.Get("Last-Event-ID"))
	})
	layertest.Run(t, "by the gateway for a modern client", func(t *testing.T) {
		f := cutOnce(t)
		c := f.Sessions.AttachShared(t.Context(), f.Modern("docs"), "{}")
		require.True(t, layertest.Serve(t, f.layer, layertest.Tool(c, "write")).Result().Get("resumed").Bool())
		require.Equal(t, 1, f.docs.Count("write"))
	})
	layertest.Run(t, "but not in a new session", func(t *testing.T) {
		f := cutOnce(t)
		c := f.Connected("docs")
		cut := layertest.Serve(t, f.layer, layertest.Tool(c, "write"))
		f.docs.ForgetSessions(http.StatusNotFound)
		layertest.Serve(t, f.layer, layertest.Tool(c, "read")).Result()
		require.Equal(t, "upstream_error, executed: unknown", layertest.Serve(t, call.HandlerFunc(f.layer.Resume), resumption(c, cut)).Outcome())
		require.Zero(t, f.docs.Count(mcptest.Get))
	})
}

func TestSubscriptionLastsUntilTheGatewayEndsIt(t *testing.T) {
	for name, row := range map[string]struct {
		end     func(fixture)
		within  time.Duration
		outcome string
	}{
		"on shutdown":              {func(f fixture) { f.Drain.Begin() }, 0, "result"},
		"when the rules change":    {func(f fixture) { f.ChangeRules() }, 5 * time.Second, "result"},
		"when an operator says so": {func(f fixture) { f.Another().SetAdmin("docs", state.Disabled) }, 5 * time.Second, "disabled, executed: unknown"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On(string(wire.Listen), after("", string(wire.NewNotification(wire.Acknowledged, "{}").Raw), hang))
			reply := layertest.Start(t, f.layer, layertest.Request(f.Modern("docs"), wire.Listen, "{}"))
			layertest.Advance(time.Hour)
			row.end(f)
			require.Equal(t, row.outcome, reply.Outcome())
			require.Equal(t, time.Hour+row.within, reply.Took)
		})
	}
}

func TestLargeAnswerThatStallsIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On("read", func(x *mcptest.Exchange) {
			x.Respond(http.StatusOK, `{"jsonrpc":"2.0","id":1,"result":{"text":"`+strings.Repeat("x", 2<<20))
			x.Flush()
			x.Hang()
		})
		reply := layertest.Serve(t, f.layer, layertest.Tool(f.Modern("docs"), "read"))
		require.Equal(t, call.Answered, reply.Failure().Progress)
		require.Equal(t, callTimeout, reply.Took)
		require.Equal(t, 1, f.docs.Count("read"))
	})
}
