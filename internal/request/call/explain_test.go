package call_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// search returns a call of the tool "search" at the upstream "docs".
func search(t *testing.T) call.Call {
	return layertest.Tool(layertest.New(t, "docs").Legacy("docs"), "search")
}

func asFailure(t *testing.T, err error) (failure *call.Failure) {
	t.Helper()
	require.ErrorAs(t, err, &failure)
	return failure
}

func TestFailureIsTheDocumentedError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := asFailure(t, search(t).Explain(&breaker.Refusal{RetryAfter: 3711500 * time.Microsecond}))
		require.JSONEq(t, `{"jsonrpc":"2.0","id":1,"error":{"code":-31000,
			"message":"Upstream \"docs\" keeps failing and is being left alone (its circuit is open), so tool \"search\" did not run. Try again in 4s.",
			"data":{"upstream":"docs","reason":"circuit_open","executed":"no","retry_after_ms":3712,"action":"restart"}}}`, string(failure.Response().Raw))
	})
}

func TestEachErrorHasAReasonAndAdvice(t *testing.T) {
	fault := func(f upstream.Fault) error { return &upstream.Error{Fault: f} }
	synctest.Test(t, func(t *testing.T) {
		c := search(t)
		for _, row := range []struct {
			err    error
			reason reason.Reason
			action health.Action
			words  string
		}{
			{registry.BlockedError(reason.Disabled), "disabled", health.ActionEnable, "enable docs"},
			{registry.BlockedError(reason.AutoDisabled), "auto_disabled", health.ActionEnable, "after a lasting outage"},
			{registry.BlockedError(reason.Quarantined), "quarantined", health.ActionApprove, "approve docs"},
			{registry.BlockedError(reason.Unapproved), "unapproved", health.ActionApprove, "no approved tool"},
			{registry.BlockedError(reason.NeedsReauth), "needs_reauth", health.ActionLogin, "login docs"},
			{registry.BlockedError(reason.Misconfigured), "misconfigured", health.ActionConfigure, "corrected its settings"},
			{&breaker.Refusal{Paused: true, RetryAfter: time.Second}, "rate_limited", "", "Try again in 1s."},
			{&upstream.Error{Fault: upstream.Throttled, RetryAfter: time.Hour}, "rate_limited", "", "Try again in 5m0s."}, // max_backoff
			{fault(upstream.Throttled), "rate_limited", "", "less often"},
			{fault(upstream.Unreachable), "unreachable", "", "check that it is running"},
			{fault(upstream.IssuerUnavailable), "unreachable", health.ActionViewLogs, "in a moment"},
			{fault(upstream.NoCredentials), "misconfigured", health.ActionConfigure, "corrected its settings"},
			{fault(upstream.WrongAddress), "misconfigured", health.ActionConfigure, "check its url"},
			{fault(upstream.Unauthorized), "needs_reauth", health.ActionLogin, "did not accept the gateway's credentials"},
			{fault(upstream.Forbidden), "denied", "", "ask its operator"},
			{fault(upstream.NeedsScope), "denied", health.ActionLogin, "login docs"},
			{fault(upstream.RequestTooLarge), "too_large", "", "less at a time"},
			{&upstream.Error{Fault: upstream.Abandoned, Err: platform.ErrShutdown}, "timeout", "", "shut down"},
			{&upstream.Error{Fault: upstream.Abandoned, Err: call.ErrClientTooSlow}, "timeout", "", "waiting for the client"},
			{&platform.TooLarge{FrontEnd: "an ALB", Limit: 1e6}, "too_large", "", "an ALB carries at most 1 MB"},
			{session.ErrTooManySubscriptions, "too_large", "", "Unsubscribe"},
			{call.ErrStaleAnswer, "upstream_error", "", "original call again"},
		} {
			failure := asFailure(t, c.Explain(row.err))
			assert.Equal(t, row.reason, failure.Reason, failure.Message)
			assert.Equal(t, row.action, failure.Action, failure.Message)
			assert.Contains(t, failure.Message, row.words)
		}
	})
}

func TestErrorsThatAreNotAboutTheUpstreamStayAsTheyAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := search(t)
		for _, err := range []error{nil, fleet.ErrStoreUnavailable, session.ErrUnknown, call.ErrOtherEra, call.ErrUnexpectedAnswer, &call.Refusal{}} {
			assert.Equal(t, err, c.Explain(err))
			assert.Equal(t, err, c.Reexplain(call.NotSent, err))
		}
	})
}

func TestProgressDecidesWhetherTheCallMayHaveRun(t *testing.T) {
	const checkFirst = "may or may not have run. Check its effect before you call it again."
	synctest.Test(t, func(t *testing.T) {
		write := search(t)
		for _, row := range []struct {
			call     call.Call
			attempt  call.Attempt
			executed call.Executed
			words    string
		}{
			{write, call.Attempt{}, "no", `tool "search" did not run. Try again`},
			{write, call.Attempt{Progress: call.MaybeSent}, "unknown", checkFirst},
			{write, call.Attempt{Progress: call.Relayed}, "unknown", checkFirst},
			{write, call.Attempt{Progress: call.Resumable}, "unknown", checkFirst},
			{write, call.Attempt{Progress: call.Answered}, "unknown", checkFirst},
			{write, call.Attempt{Progress: call.MaybeSent, ReadOnly: true}, "unknown", "got no answer. Try again"},
			{layertest.Request(write, wire.ListTools, ""), call.Attempt{Progress: call.MaybeSent}, "unknown", `"tools/list" got no answer.`},
			{layertest.Request(write, wire.CallTool, `{"name":"a","requestState":"s"}`), call.Attempt{}, "unknown", "may have run in part."},
			{layertest.Answer(write, "7"), call.Attempt{}, "no", "the answer to its question could not be delivered."},
		} {
			failure := asFailure(t, row.call.ExplainAfter(row.attempt, &upstream.Error{Fault: upstream.Broken}))
			assert.Equal(t, row.executed, failure.Executed, failure.Message)
			assert.Contains(t, failure.Message, row.words)
		}
	})
}

func TestCancelledCallIsAnsweredOnlyIfItsClientWouldResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := search(t)
		unwanted := func(c call.Call, progress call.Progress) bool {
			return asFailure(t, c.ExplainAfter(call.Attempt{Progress: progress}, session.ErrCancelled)).Unwanted
		}
		require.True(t, unwanted(c, call.Relayed))
		require.False(t, unwanted(c, call.Resumable))
		require.False(t, unwanted(c.With(wire.Message{Kind: wire.Request, ID: "1"}), call.MaybeSent))
	})
}

func TestFailureShowsNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := layertest.Request(search(t), wire.ReadResource, `{"uri":"https://user:password@files.test/a"}`)
		failure := asFailure(t, c.Explain(&upstream.Error{Fault: upstream.Broken, Description: "said " + layertest.Token, Err: errors.New("at 10.1.2.3")}))
		require.NotContains(t, failure.Message+failure.Cause, layertest.Token)
		require.NotContains(t, failure.Message, "password")
		require.NotContains(t, string(failure.Response().Raw), "10.1.2.3")
		require.Contains(t, failure.Cause, "10.1.2.3", "the log may name addresses")
	})
}

func TestReexplainSpeaksOfTheClientsOwnMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := search(t)
		passedOn := own.With(own.Message.WithID(`"other"`))
		unreachable := passedOn.Explain(&upstream.Error{Fault: upstream.Unreachable})
		timedOut := passedOn.ExplainAfter(call.Attempt{Progress: call.MaybeSent}, upstream.TimedOut("hung"))
		for _, row := range []struct {
			earlier  call.Progress
			err      error
			reason   reason.Reason
			executed call.Executed
		}{
			{call.NotSent, unreachable, "unreachable", "no"},
			{call.NotSent, timedOut, "timeout", "unknown"},
			{call.NotSent, &call.Rejection{Status: http.StatusNotFound}, "upstream_error", "no"},
			{call.MaybeSent, unreachable, "unreachable", "unknown"},
			// A 503, a 404 or another try would each imply that nothing has run.
			{call.MaybeSent, fleet.ErrStoreUnavailable, "upstream_error", "unknown"},
			{call.MaybeSent, session.ErrUnknown, "upstream_error", "unknown"},
			{call.MaybeSent, call.ErrOtherEra, "upstream_error", "unknown"},
		} {
			failure := asFailure(t, own.Reexplain(row.earlier, row.err))
			assert.Equal(t, wire.ID("1"), failure.ID, row.err)
			assert.Equal(t, row.reason, failure.Reason, row.err)
			assert.Equal(t, row.executed, failure.Executed, row.err)
		}
	})
}

func TestDeniedIsAFailureOnlyForARequest(t *testing.T) {
	failure := asFailure(t, call.Denied("docs", wire.NewRequest("1", wire.ListTools, "")))
	require.Equal(t, reason.Denied, failure.Reason)
	require.Equal(t, call.ExecutedNo, failure.Executed)

	var refusal *call.Refusal
	require.ErrorAs(t, call.Denied("docs", wire.NewNotification(wire.Initialized, "")), &refusal)
	require.Equal(t, http.StatusForbidden, refusal.Status)
}
