package observe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// maxTextSize bounds the text that is kept of an error. No log, trace or record shows that much.
const maxTextSize = 1 << 10

// answer is what is known of a request that has been answered.
type answer struct {
	outcome call.Outcome
	code    wire.Code
	text    string
}

func describeAnswer(data []byte) answer {
	m := wire.Message{Raw: data}
	textAt := func(path string) string {
		text := m.Get(path).Str
		return strings.Clone(text[:min(len(text), maxTextSize)]) // the buffer of data is used again
	}
	switch {
	case wire.IsError(data):
		return answer{call.OutcomeRPCError, m.ErrorCode(), textAt("error.message")}
	case wire.IsToolError(data):
		return answer{outcome: call.OutcomeToolError, text: textAt(`result.content.#(type=="text").text`)}
	default:
		return answer{outcome: call.OutcomeOK}
	}
}

// describeError fills in why a request has got no answer.
func describeError(r *call.Report, err error) {
	if rejection, ok := errors.AsType[*call.Rejection](err); ok {
		r.Cause, r.Code, r.Error = fmt.Sprint("HTTP ", rejection.Status), rejection.Body.ErrorCode(), rejection.Body.ErrorText()
		return
	}
	if r.Outcome != call.OutcomeAbandoned {
		r.Error = err.Error()
	}
	if failure, ok := errors.AsType[*call.Failure](err); ok {
		r.Limit, r.Executed, r.Cause = failure.Limit, failure.Executed, cmp.Or(string(failure.Limit), causeOf(upstream.AsError(failure.Err)))
	} else if errors.Is(err, session.ErrUnknown) {
		r.Cause = "unknown session"
	} else if errors.Is(err, call.ErrNotRecorded) {
		r.Cause, r.Executed, r.Error = "history.strict", call.ExecutedNo, call.ErrNotRecorded.Error()
	}
}

// causeOf returns a short cause for an error, which may be nil. It leaves out the descriptions that may quote the upstream.
func causeOf(e *upstream.Error) string {
	switch {
	case e == nil:
		return ""
	case e.Status != 0:
		return fmt.Sprint("HTTP ", e.Status)
	case slices.Contains([]upstream.Fault{upstream.Unreachable, upstream.Timeout, upstream.Broken}, e.Fault):
		return call.Clip(e.Description)
	default:
		return e.Setting
	}
}
