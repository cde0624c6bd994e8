package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

var errOutdatedCaller = errors.New("the caller's credential has expired, or its rules have changed")

// denied refuses what a caller's rules rule out. It says the same whether or not the upstream exists.
func (r route) denied(m wire.Message) error {
	message := fmt.Sprintf("This caller may not use upstream %.80q", r.Upstream)
	if m.Kind != wire.Request {
		return &Refusal{http.StatusForbidden, message + " for this."}
	}
	executed, outcome := ExecutedNo, " did not run."
	if m.Continues {
		executed, outcome = ExecutedUnknown, outcomeBegun
	}
	return &Failure{
		ID: m.ID, Upstream: clip(r.Upstream), Reason: ReasonDenied, Executed: executed,
		Message: message + " for " + subjectOf(m) + ", so it" + outcome + " Trying again will not help; the gateway's operator can allow it.",
	}
}

// shown returns a part as this caller may see it. The method of its request is "" if that is not known.
func (r route) shown(method wire.Method, part upstream.Frame) (upstream.Frame, error) {
	// Under a reused id, a listing can come as the answer to anything.
	filtered := !r.access.Unrestricted() && (method == wire.ListTools || method == "" || bytes.Contains(part.Event.Data, []byte(`"tools"`)))
	private := r.Caller.Private && r.modern && method.Cacheable()
	if part.Message.Kind != wire.Response || part.Message.Failed || !filtered && !private && !method.IsHandshake() {
		return part, nil
	}
	if err := part.Buffer(); err != nil {
		return part, err
	}
	m := part.Message
	if tools := gjson.GetBytes(m.Raw, "result.tools"); filtered && tools.IsArray() {
		var kept []string
		for _, tool := range tools.Array() {
			if r.access.AllowsTool(tool.Get("name").Str) {
				kept = append(kept, tool.Raw)
			}
		}
		m = m.With("result.tools", "["+strings.Join(kept, ",")+"]")
	}
	if private && gjson.GetBytes(m.Raw, "result.cacheScope").Exists() {
		m = m.With("result.cacheScope", `"private"`)
	}
	if method.IsHandshake() {
		m = r.deliverable(m)
	}
	part.Message, part.Event.Data = m, m.Raw
	return part, nil
}
