package era

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// This file is for a modern client in front of a legacy upstream, or of the gateway's own server.

// Check returns the error with which a modern server must reject the request, or nil.
func Check(m wire.Message) *wire.Error {
	removed := []wire.Method{wire.Initialize, wire.Ping, wire.SetLevel, wire.Subscribe, wire.Unsubscribe}
	switch level := gjson.Get(m.Params, metaLevel); {
	case m.Version == "" || !gjson.Get(m.Params, metaCapabilities).IsObject():
		return &wire.Error{Code: wire.CodeInvalidParams, Message: "_meta must have " + mcp.MetaKeyProtocolVersion + " and " + mcp.MetaKeyClientCapabilities}
	case m.Version != wire.LatestModern:
		return wire.UnsupportedVersion(fmt.Sprintf("protocol revision %.40q is not supported", m.Version), m.Version, wire.LatestModern)
	case slices.Contains(removed, m.Method), strings.HasPrefix(string(m.Method), "tasks/"):
		return &wire.Error{Code: wire.CodeMethodNotFound, Message: fmt.Sprintf("%.80q is not a method of revision %s here", m.Method, m.Version)}
	case level.Exists() && !ValidLevel(level.Str):
		return &wire.Error{Code: wire.CodeInvalidParams, Message: "the log level must be one of " + strings.Join(levels, ", ")}
	}
	return nil
}

// Status returns the HTTP status that goes with an error.
func Status(code wire.Code) int {
	switch code {
	case wire.CodeMethodNotFound:
		return http.StatusNotFound
	case wire.CodeMissingCapability:
		return http.StatusBadRequest
	default:
		return http.StatusOK
	}
}

// CheckHeaders verifies that a call's Mcp-Param headers match its arguments, as the tool's definition requires.
func CheckHeaders(header http.Header, m wire.Message, tool string) error {
	annotated := withHeaderParams(tool)
	if annotated == nil {
		return nil
	}
	lookup := func(name string) (string, bool) { return header.Get(name), len(header.Values(name)) > 0 }
	if err := mcp.ValidateParamHeadersLookup(lookup, annotated, headerArguments(m, tool)); err != nil {
		return &wire.Error{Code: wire.CodeHeaderMismatch, Message: fmt.Sprintf("%.500s", err)}
	}
	return nil
}

// NoCapabilities is the capabilities of a client that cannot be asked anything.
const NoCapabilities = "{}"

// Capabilities returns the questions that a request's client can answer, as legacy client capabilities.
// Details are dropped, since each distinct value needs its own upstream session.
func Capabilities(m wire.Message) string {
	capabilities, declared := NoCapabilities, gjson.Get(m.Params, metaCapabilities)
	for _, path := range [...]string{"elicitation", "elicitation.form", "elicitation.url", "sampling", "sampling.tools", "sampling.context", "roots"} {
		if declared.Get(path).IsObject() {
			capabilities = set(capabilities, path, "{}")
		}
	}
	return capabilities
}

// InitializeParams returns the initialize parameters of the session that modern clients with these capabilities share.
func InitializeParams(capabilities string) string {
	return `{"protocolVersion":"` + string(wire.LatestLegacy) + `","capabilities":` + capabilities + `,"clientInfo":{"name":"breakwater","version":"1"}}`
}

// MayAsk reports whether a modern request can be answered with the question, given the client's capabilities.
func MayAsk(capabilities string, request, question wire.Method) bool {
	capability := map[wire.Method]string{"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}[question]
	return Continuable(request) && capability != "" && gjson.Get(capabilities, capability).Exists()
}

// Continuable reports whether the result of a method may be input_required.
func Continuable(method wire.Method) bool {
	return method == wire.CallTool || method == wire.GetPrompt || method == wire.ReadResource
}

// WantsLogs reports whether a request has set a log level.
func WantsLogs(m wire.Message) bool { return gjson.Get(m.Params, metaLevel).Exists() }

// ToLegacy translates a modern request. Clients share the upstream session, so the id and progress token become unique.
func ToLegacy(m wire.Message) wire.Message {
	unique := wire.StringID("breakwater-" + rand.Text())
	edits := []wire.Edit{
		wire.Remove(inMeta(mcp.MetaKeyProtocolVersion)), wire.Remove(inMeta(mcp.MetaKeyClientCapabilities)), wire.Remove(inMeta(mcp.MetaKeyClientInfo)),
		wire.Remove(inMeta(mcp.MetaKeyLogLevel)), wire.Remove(inParams("inputResponses")), wire.RemoveIfEmpty(inParams("_meta")),
	}
	if gjson.Get(m.Params, metaProgress).Exists() {
		edits = append(edits, wire.Set(inMeta("progressToken"), string(unique)))
	}
	return m.Reissued(unique).Edit(edits...)
}

// NotificationForModern translates a legacy server's notification, and reports whether the modern request asked for it.
func NotificationForModern(m, request wire.Message) (_ wire.Message, wanted bool) {
	switch m.Method {
	case wire.Progress:
		token := gjson.Get(request.Params, metaProgress)
		return m.With("params.progressToken", cmp.Or(token.Raw, "null")), token.Exists()
	case wire.Log:
		least := slices.Index(levels, gjson.Get(request.Params, metaLevel).Str)
		return m, least >= 0 && slices.Index(levels, m.Param("level")) >= least
	default:
		return m, false
	}
}

// Caching is how a result may be cached. The zero value forbids caching.
type Caching struct {
	For    time.Duration
	Public bool
}

// ForModern translates the answer of a legacy server, or of the gateway itself, to a modern request.
func ForModern(answer, request wire.Message, caching Caching) wire.Message {
	if answer.Failed {
		return errorForModern(answer.WithID(request.ID), request)
	}
	edits := []wire.Edit{wire.Set(inResult("resultType"), `"complete"`)}
	if request.Method.Cacheable() {
		scope := `"private"`
		if caching.Public {
			scope = `"public"`
		}
		edits = append(edits, wire.Set(inResult("ttlMs"), strconv.FormatInt(caching.For.Milliseconds(), 10)), wire.Set(inResult("cacheScope"), scope))
	}
	return answer.Reissued(request.ID).Edit(edits...)
}

func errorForModern(answer, request wire.Message) wire.Message {
	switch answer.ErrorCode() {
	case wire.CodeURLElicitationRequired:
		return askToOpenURLs(answer, request)
	case wire.CodeResourceNotFound:
		return withCode(answer, wire.CodeInvalidParams)
	default:
		return answer
	}
}

// askToOpenURLs turns a legacy error's URL elicitations into questions, if the client can be asked them.
func askToOpenURLs(answer, request wire.Message) wire.Message {
	var members []string
	for i, elicitation := range answer.Get("error.data.elicitations").Array() {
		members = append(members, fmt.Sprintf(`"%d":%s`, i, inputRequest(wire.NewRequest("0", "elicitation/create", elicitation.Raw))))
	}
	canAsk := Continuable(request.Method) && gjson.Get(Capabilities(request), "elicitation.url").Exists()
	if members == nil || !canAsk {
		return withCode(answer, wire.CodeInternal)
	}
	return wire.NewResult(request.ID, `{"resultType":"input_required","inputRequests":{`+strings.Join(members, ",")+`}}`)
}

func withCode(answer wire.Message, code wire.Code) wire.Message {
	return answer.With("error.code", strconv.Itoa(int(code)))
}

const inputKey = "input"

// InputRequired returns a legacy server's question as the answer to the modern request id.
func InputRequired(id wire.ID, question wire.Message, state string) wire.Message {
	return wire.NewResult(id, `{"resultType":"input_required","inputRequests":{"`+inputKey+`":`+inputRequest(question)+`},"requestState":`+wire.Quote(state)+`}`)
}

func inputRequest(question wire.Message) string {
	params := question.Without("params.elicitationId").Params
	return `{"method":` + wire.Quote(string(question.Method)) + `,"params":` + cmp.Or(params, "{}") + `}`
}

// Input returns a retry's response to the question that InputRequired asked, or "".
func Input(retry wire.Message) string {
	if input := gjson.Get(retry.Params, "inputResponses."+inputKey); input.IsObject() {
		return input.Raw
	}
	return ""
}

// Declines reports whether a retry declines or cancels any URL elicitation that ForModern asked for.
func Declines(retry wire.Message) bool {
	for _, response := range gjson.Get(retry.Params, "inputResponses").ForEach {
		if action := response.Get("action").Str; action == "decline" || action == "cancel" {
			return true
		}
	}
	return false
}
