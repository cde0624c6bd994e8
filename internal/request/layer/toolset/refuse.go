package toolset

import (
	"context"
	"errors"
	"fmt"

	"example.com/breakwater/internal/request/call"
)

// refuse returns what the client is told of an error from authorize.
func (l *Layer) refuse(ctx context.Context, c call.Call, err error) error {
	subject, name := call.Subject(c.Message), c.Upstream.Name
	deny := func(why, remedy string) error { return call.DeniedBecause(name, c.Message, why, remedy) }
	key, filtered := errors.AsType[filteredBy](err)
	switch {
	case errors.Is(err, errDenied):
		return call.Denied(name, c.Message)
	case errors.Is(err, errOutsideSet):
		err = deny(fmt.Sprintf("The tool set %q does not include %s of upstream %q", c.Client.Set.Name, subject, name), "add it")
	case errors.Is(err, errNotReadOnly):
		err = deny(fmt.Sprintf("This client may use only read-only tools of upstream %q, and %s is not marked as one", name, subject), "mark a tool so in tool_settings")
	case filtered:
		err = deny(fmt.Sprintf("The %s setting of upstream %q rules out %s", string(key), name, subject), "change that setting")
	}
	return l.Detached.Refuse(ctx, c, err)
}
