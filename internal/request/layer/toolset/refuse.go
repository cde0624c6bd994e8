package toolset

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// refuse returns what the client is told of an error from authorize.
func (l *Layer) refuse(ctx context.Context, c call.Call, err error) error {
	subject, name := call.Subject(c.Message), c.Upstream.Name
	key, filtered := errors.AsType[filteredBy](err)
	switch {
	case errors.Is(err, errDenied):
		return call.Denied(name, c.Message)
	case errors.Is(err, errOutsideSet):
		err = denial(c, fmt.Sprintf("The tool set %q does not include %s of upstream %q", c.Client.Set.Name, subject, name), "add it")
	case errors.Is(err, errNotReadOnly):
		err = denial(c, fmt.Sprintf("This client may use only read-only tools of upstream %q, and %s is not marked as one", name, subject), "mark a tool so in tool_settings")
	case filtered:
		err = denial(c, fmt.Sprintf("The %s setting of upstream %q rules out %s", string(key), name, subject), "change that setting")
	}
	return l.Detached.Refuse(ctx, c, err)
}

func denial(c call.Call, why, cure string) error {
	m := c.Message
	if m.Kind != wire.Request {
		return &call.Refusal{Status: http.StatusForbidden, Message: why + "."}
	}
	executed, outcome := call.ExecutedNo, "did not run"
	if m.Continues { // the setting has changed while the call was waiting for an answer
		executed, outcome = call.ExecutedUnknown, "could not go on, and may have run in part"
	}
	return &call.Failure{
		ID: m.ID, Upstream: c.Upstream.Name, Reason: reason.Denied, Executed: executed,
		Message: fmt.Sprintf("%s, so it %s. Trying again will not help; the gateway's operator can %s.", why, outcome, cure),
	}
}
