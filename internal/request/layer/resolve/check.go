package resolve

import (
	"context"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// maxInitializeParams bounds what is stored with a session.
const maxInitializeParams = 64 << 10

var errNoBatches = refuse(wire.CodeInvalidRequest, "batches exist only in revision %s; send each message by itself", wire.BatchVersion)

// checkMessage refuses a posted message that does not fit its era or its session.
func checkMessage(ctx context.Context, c call.Call) error {
	switch {
	case c.Client.Era == call.Modern && c.Client.Batched:
		return errNoBatches
	case c.Client.Era == call.Modern:
		return checkModern(c)
	case !c.OpensSession():
		return checkSession(ctx, c)
	case len(c.Message.Params) > maxInitializeParams:
		return &call.Refusal{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the initialize parameters are larger than %d KiB", maxInitializeParams>>10)}
	default:
		return nil
	}
}

func checkSession(ctx context.Context, c call.Call) error {
	if c.Client.Session == nil {
		return refuse(wire.CodeInvalidRequest,
			"the Mcp-Session-Id header is missing: send initialize first, or name revision %s in the Mcp-Protocol-Version header and in _meta", wire.LatestModern)
	}
	if err := c.Client.Session.Check(ctx); err != nil {
		return err
	}
	agreed := c.Client.Session.Record().Version
	if named := headerVersion(c); named != "" && named != agreed && !named.Legacy() {
		return refuse(wire.CodeInvalidRequest, "protocol revision %.40q is not supported; this session uses %s", named, agreed)
	}
	if c.Client.Batched && agreed != wire.BatchVersion {
		return errNoBatches
	}
	return nil
}

// checkModern makes sure that the headers agree with the body. Proxies in front
// of the gateway decide on the headers, and the upstream acts on the body.
func checkModern(c call.Call) error {
	m, u, named := c.Message, c.Upstream.Upstream, headerVersion(c)
	switch {
	case m.Version != "" && m.Version != named:
		return refuse(wire.CodeHeaderMismatch, "the %s header is %.40q, but _meta names %.40q", mcp.HeaderProtocolVersion, named, m.Version)
	case u != nil && u.Protocol.Modern() && u.Protocol != named:
		return wire.UnsupportedVersion(fmt.Sprintf("upstream %q is held to revision %s", u.Name, u.Protocol), named, u.Protocol)
	case len(c.Header[mcp.HeaderMethod]) > 1 || len(c.Header[mcp.HeaderName]) > 1 || len(c.Header[mcp.HeaderProtocolVersion]) > 1:
		return refuse(wire.CodeHeaderMismatch, "an Mcp- header is repeated")
	case m.Kind != wire.Request && c.Header.Get(mcp.HeaderMethod) == "":
		return nil
	}
	name := func() (string, bool) { return m.Name, m.Name != "" }
	if err := mcp.ValidateStandardHeadersFunc(c.Header.Get, string(named), mcp.MCPMethod(m.Method), name); err != nil {
		return refuse(wire.CodeHeaderMismatch, "%.500s", err)
	}
	return nil
}

func headerVersion(c call.Call) wire.Version {
	return wire.Version(c.Header.Get(mcp.HeaderProtocolVersion))
}

func refuse(code wire.Code, format string, args ...any) error {
	return &wire.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
