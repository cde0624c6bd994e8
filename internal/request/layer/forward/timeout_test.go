package forward

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
)

// The documented defaults.
const (
	connectTimeout = time.Minute
	listTimeout    = 30 * time.Second
	callTimeout    = 3 * time.Minute
	longestCall    = 30 * time.Minute
)

func slowly(delay time.Duration, then script) script {
	return func(x *mcptest.Exchange) {
		time.Sleep(delay)
		then(x)
	}
}

// every returns a script that sends raw text on a stream a number of times, each after an interval, and then hangs.
func every(interval time.Duration, times int, text string) script {
	return func(x *mcptest.Exchange) {
		for range times {
			time.Sleep(interval)
			x.Stream(text)
		}
		x.Hang()
	}
}

func TestTimeouts(t *testing.T) {
	const progress, comment = "data: " + mcptest.Progress + "\n\n", ": still here\n\n"
	for name, row := range map[string]struct {
		keys    string
		method  wire.Method
		script  script
		took    time.Duration
		mention string
	}{
		"a handshake":                       {"", wire.Discover, hang, connectTimeout, "within 1m0s (connect_timeout)"},
		"a subscription that never begins":  {"", wire.Listen, hang, connectTimeout, "within 1m0s (connect_timeout)"},
		"a listing":                         {"", wire.ListTools, hang, listTimeout, "within 30s (list_timeout)"},
		"progress does not extend listings": {"", wire.ListTools, every(7*time.Second, 9, progress), listTimeout, "(list_timeout)"},
		"a call":                            {"", wire.CallTool, hang, callTimeout, "sent nothing for 3m0s (call_timeout)"},
		"a call with its own setting":       {"call_timeout: 7s", wire.CallTool, hang, 7 * time.Second, "sent nothing for 7s"},
		"progress restarts the silence":     {"", wire.CallTool, every(2*time.Minute, 4, progress), 8*time.Minute + callTimeout, "(call_timeout)"},
		"comments do not":                   {"", wire.CallTool, every(50*time.Second, 9, comment), callTimeout, "(call_timeout)"},
		"a call that stays active":          {"", wire.CallTool, every(70*time.Second, 40, progress), longestCall, "within 30m0s (the limit for any call)"},
		"a call without call_timeout":       {"call_timeout: 0s", wire.CallTool, hang, longestCall, "(the limit for any call)"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, row.keys)
			f.docs.On(mcptest.Everything, row.script)
			reply := layertest.Serve(t, f.layer, layertest.Request(f.Modern("docs"), row.method, `{"name":"read"}`))
			require.Equal(t, "timeout, executed: unknown", reply.Outcome())
			require.Equal(t, row.took, reply.Took)
			require.ErrorContains(t, reply.Err, row.mention)
			require.Equal(t, 1, f.timesSent(), "a call whose time is used up is not sent again")
			require.Equal(t, 1, f.Status("docs").Circuit.Failures)
		})
	}
}

func TestAnswerJustBeforeTheTimeoutArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On("write", slowly(callTimeout-time.Millisecond, succeed))
		require.Equal(t, "result", layertest.Serve(t, f.layer, layertest.Tool(f.Modern("docs"), "write")).Outcome())
	})
}

func TestTaskResultMayBlockForLongerThanCallTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On(string(wire.TaskResult), slowly(5*callTimeout, succeed))
		require.Equal(t, "result", layertest.Serve(t, f.layer, layertest.Request(f.Connected("docs"), wire.TaskResult, `{"taskId":"a"}`)).Outcome())
	})
}

func TestTaskResultThatNeverComesIsNoFailureOfTheUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On(string(wire.TaskResult), hang)
		reply := layertest.Serve(t, f.layer, layertest.Request(f.Connected("docs"), wire.TaskResult, `{"taskId":"a"}`))
		require.Equal(t, "timeout, executed: unknown", reply.Outcome())
		require.Equal(t, longestCall, reply.Took)
		require.Zero(t, f.Status("docs").Circuit.Failures)
	})
}

func TestOpenQuestionStopsTheSilence(t *testing.T) {
	ask := func(t *testing.T) (fixture, call.Call, *layertest.Reply) {
		f := setUp(t, "")
		f.docs.On("write", after("", layertest.Question, hang))
		c := f.Connected("docs")
		return f, c, layertest.Start(t, f.layer, layertest.Tool(c, "write"))
	}
	layertest.Run(t, "until the client answers, on any instance", func(t *testing.T) {
		f, c, reply := ask(t)
		layertest.Advance(10 * time.Minute)
		other := f.Another()
		layertest.Serve(t, layerOn(other), layertest.Answer(other.Sessions.Attach(t.Context(), other.Adopt(c)), reply.Sent()[0].ID))
		require.ErrorContains(t, reply.Failure(), "(call_timeout)")
		require.Equal(t, 10*time.Minute+callTimeout, reply.Took)
	})
	layertest.Run(t, "but not the limit for any call", func(t *testing.T) {
		f, _, reply := ask(t)
		require.Equal(t, "timeout, executed: unknown", reply.Outcome())
		require.ErrorContains(t, reply.Err, "still waiting for the client")
		require.Equal(t, longestCall, reply.Took)
		require.Zero(t, f.Status("docs").Circuit.Failures, "the upstream is not to blame")
	})
}

func TestHealingHasItsOwnTimeLimit(t *testing.T) {
	lose := func(t *testing.T, initialize script) *layertest.Reply {
		f := setUp(t, "call_timeout: 10s")
		c := f.Connected("docs")
		f.docs.ForgetSessions(http.StatusNotFound)
		f.docs.On("initialize", initialize)
		f.docs.On("write", hang)
		return layertest.Serve(t, f.layer, layertest.Tool(c, "write"))
	}
	layertest.Run(t, "which is connect_timeout", func(t *testing.T) {
		reply := lose(t, hang)
		require.Equal(t, "timeout, executed: no", reply.Outcome())
		require.Equal(t, connectTimeout, reply.Took)
	})
	layertest.Run(t, "and call_timeout starts afterwards", func(t *testing.T) {
		require.Equal(t, 45*time.Second+10*time.Second, lose(t, slowly(45*time.Second, succeed)).Took)
	})
}

// slowReader is a client that takes its time over each event.
type slowReader struct {
	call.ResponseWriter
	delay time.Duration
}

func (w slowReader) Send(event sse.Event) error {
	time.Sleep(w.delay)
	return w.ResponseWriter.Send(event)
}

func TestWaitingForASlowClientIsNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On("write", after("", mcptest.Progress, hang))
		slow := call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
			return f.layer.Serve(ctx, slowReader{w, 5 * time.Minute}, c)
		})
		require.Equal(t, 5*time.Minute+callTimeout, layertest.Serve(t, slow, layertest.Tool(f.Modern("docs"), "write")).Took)
	})
}

func TestResumedCallGetsItsRemainingTime(t *testing.T) {
	// An event id holds whole seconds, which are rounded in the call's favour.
	const rounding = time.Second
	for name, row := range map[string]struct{ absent, remaining time.Duration }{
		"at once":              {0, callTimeout},
		"after a minute":       {time.Minute, callTimeout - time.Minute + rounding},
		"after its time is up": {10 * time.Minute, 2 * time.Second},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On("write", func(x *mcptest.Exchange) { x.Event("e1", mcptest.Progress) })
			f.docs.On(mcptest.Get, every(0, 1, ": open\n\n"))
			c := f.Connected("docs")
			cut := layertest.Serve(t, f.layer, layertest.Tool(c, "write"))
			layertest.Advance(row.absent)

			reply := layertest.Serve(t, call.HandlerFunc(f.layer.Resume), resumption(c, cut))
			require.Equal(t, "timeout, executed: unknown", reply.Outcome())
			require.Equal(t, row.remaining, reply.Took)
			require.Equal(t, 1, f.docs.Count("notifications/cancelled"))
		})
	}
}

func TestUpstreamIsToldWhenTheClientNeverAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, "")
		f.docs.On("write", after("", layertest.Question, hang))
		reply := layertest.Serve(t, f.layer, layertest.Tool(f.Connected("docs"), "write"))
		require.Equal(t, longestCall, reply.Took)
		require.Equal(t, 1, f.docs.Count("notifications/cancelled"))
	})
}
