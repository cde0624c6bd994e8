package era

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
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

// Check refuses a request as a modern server has to.
func Check(m wire.Message) *wire.Error {
	removed := []wire.Method{wire.Initialize, wire.Ping, wire.SetLevel, wire.Subscribe, wire.Unsubscribe}
	switch level := gjson.Get(m.Params, metaLevel); {
	case m.Version == "" || !gjson.Get(m.Params, metaCapabilities).IsObject():
		return &wire.Error{Code: wire.CodeInvalidParams, Message: "_meta must have " + mcp.MetaKeyProtocolVersion + " and " + mcp.MetaKeyClientCapabilities}
	case m.Version != wire.LatestModern:
		return wire.UnsupportedVersion(fmt.Sprintf("protocol revision %.40q is not supported", m.Version), m.Version, wire.LatestModern)
	case slices.Contains(removed, m.Method), strings.HasPrefix(string(m.Method), "tasks/"):
		return &wire.Error{Code: wire.CodeMethodNotFound, Message: fmt.Sprintf("%.80q is no method of revision %s here", m.Method, m.Version)}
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

// CheckHeaders holds a call's Mcp-Param headers to its arguments, as the definition of its tool asks.
func CheckHeaders(header http.Header, m wire.Message, tool string) error {
	annotated := mirrored(tool)
	if annotated == nil {
		return nil
	}
	lookup := func(name string) (string, bool) { return header.Get(name), len(header.Values(name)) > 0 }
	if err := mcp.ValidateParamHeadersLookup(lookup, annotated, json.RawMessage(m.Params)); err != nil {
		return &wire.Error{Code: wire.CodeHeaderMismatch, Message: fmt.Sprintf("%.500s", err)}
	}
	return nil
}

// NoCapabilities is the capabilities of a client that cannot be asked anything.
const NoCapabilities = "{}"

// Capabilities returns what a request says its client can be asked. It has few forms, since each needs an upstream session of its own.
func Capabilities(m wire.Message) string {
	offer, has := NoCapabilities, gjson.Get(m.Params, metaCapabilities)
	for _, path := range [...]string{"elicitation", "elicitation.form", "elicitation.url", "sampling", "sampling.tools", "sampling.context", "roots"} {
		if has.Get(path).IsObject() {
			offer = set(offer, path, "{}")
		}
	}
	return offer
}

// InitializeParams returns the initialize parameters of a session that stands for modern clients with that offer.
func InitializeParams(offer string) string {
	return `{"protocolVersion":"` + string(wire.LatestLegacy) + `","capabilities":` + offer + `,"clientInfo":{"name":"breakwater","version":"1"}}`
}

// MayAsk reports whether a modern request can be answered with a question, on an offer.
func MayAsk(offer string, request, question wire.Method) bool {
	capability := map[wire.Method]string{"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}[question]
	return Continuable(request) && capability != "" && gjson.Get(offer, capability).Exists()
}

// Continuable reports whether the result of a method may be input_required.
func Continuable(method wire.Method) bool {
	return method == wire.CallTool || method == wire.GetPrompt || method == wire.ReadResource
}

// WantsLogs reports whether a request has set a log level.
func WantsLogs(m wire.Message) bool { return gjson.Get(m.Params, metaLevel).Exists() }

// ToLegacy returns a modern request for a session that others use too, and so with an id and a progress token of its own.
func ToLegacy(m wire.Message) wire.Message {
	unique := wire.StringID("breakwater-" + rand.Text())
	m = m.Without("params."+metaVersion, "params."+metaCapabilities, "params."+metaClient, "params."+metaLevel, "params.inputResponses").WithID(unique)
	if gjson.Get(m.Params, metaProgress).Exists() {
		m = m.With("params."+metaProgress, string(unique))
	}
	return withoutEmptyMeta(m, "params")
}

// NotificationForModern returns a legacy server's notification as it goes on the stream of a modern request, if it does.
func NotificationForModern(m, request wire.Message) (_ wire.Message, goes bool) {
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

// Caching is how a result may be cached. The zero value is not at all.
type Caching struct {
	For    time.Duration
	Public bool
}

// ForModern returns an answer of a legacy server, or of the gateway's own, as the one to a modern request.
func ForModern(answer, request wire.Message, caching Caching) wire.Message {
	answer = answer.WithID(request.ID)
	switch code := answer.ErrorCode(); {
	case answer.Failed && code == wire.CodeVisitURL:
		var visits []string
		for i, visit := range answer.Get("error.data.elicitations").Array() {
			visits = append(visits, `"`+strconv.Itoa(i)+`":`+inputRequest(wire.NewRequest("0", "elicitation/create", visit.Raw)))
		}
		if visits == nil || !Continuable(request.Method) || !gjson.Get(Capabilities(request), "elicitation.url").Exists() {
			return answer.With("error.code", strconv.Itoa(int(wire.CodeInternal)))
		}
		return wire.NewResult(request.ID, `{"resultType":"input_required","inputRequests":{`+strings.Join(visits, ",")+`}}`)
	case answer.Failed && code == wire.CodeResourceNotFound:
		return answer.With("error.code", strconv.Itoa(int(wire.CodeInvalidParams)))
	case answer.Failed:
		return answer
	}
	result := set(answer.Result(), "resultType", `"complete"`)
	if request.Method.Cacheable() {
		scope := map[bool]string{false: `"private"`, true: `"public"`}[caching.Public]
		result = set(set(result, "ttlMs", strconv.FormatInt(caching.For.Milliseconds(), 10)), "cacheScope", scope)
	}
	return answer.With("result", result)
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

// Input returns what a retry answers to the question of InputRequired, or "".
func Input(retry wire.Message) string {
	if input := gjson.Get(retry.Params, "inputResponses."+inputKey); input.IsObject() {
		return input.Raw
	}
	return ""
}

// Declines reports whether a retry turns down any of the visits that ForModern has asked for.
func Declines(retry wire.Message) (declines bool) {
	gjson.Get(retry.Params, "inputResponses").ForEach(func(_, response gjson.Result) bool {
		action := response.Get("action").Str
		declines = action == "decline" || action == "cancel"
		return !declines
	})
	return declines
}
