package era

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
)

// This file is for a legacy client in front of a modern upstream.

// ToModern translates a legacy request. initializeParams and level come from the client's session; level may be "".
func ToModern(m wire.Message, initializeParams, level string) wire.Message {
	if !gjson.Parse(m.Params).IsObject() {
		m = m.With("params", "{}")
	}
	m = WithoutTasks(m).With("params."+metaVersion, wire.Quote(string(wire.LatestModern))).
		With("params."+metaCapabilities, only(gjson.Get(initializeParams, "capabilities"), "elicitation", "sampling", "roots", "experimental"))
	if client := gjson.Get(initializeParams, "clientInfo"); client.IsObject() {
		m = m.With("params."+metaClient, client.Raw)
	}
	if level != "" {
		m = m.With("params."+metaLevel, wire.Quote(level))
	}
	return m
}

// Headers returns a legacy request's headers, with the Mcp- headers replaced by those that the modern request m needs.
// tool is the definition of the tool that m calls, or "".
func Headers(legacy http.Header, m wire.Message, tool string) http.Header {
	header := http.Header{}
	maps.Copy(header, legacy)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Mcp-") })
	header.Set(mcp.HeaderProtocolVersion, string(wire.LatestModern))
	for name, value := range mcp.StandardHeaders(string(wire.LatestModern), mcp.MCPMethod(m.Method), json.RawMessage(m.Params)) {
		header.Set(name, value)
	}
	if annotated := withHeaderParams(tool); annotated != nil {
		for name, value := range mcp.GenerateParamHeaders(annotated, json.RawMessage(m.Params)) {
			header.Set(name, value)
		}
	}
	return header
}

// withHeaderParams parses a tool's definition if some of its arguments are also sent as headers, and otherwise returns nil.
func withHeaderParams(tool string) *mcp.Tool {
	if !strings.Contains(tool, "x-mcp-header") {
		return nil
	}
	return &mcp.Tool{RawInputSchema: json.RawMessage(gjson.Get(tool, "inputSchema").Raw)}
}

// Question is a request that a modern server needs the client to answer before a call can continue.
type Question struct {
	Key    string
	Method wire.Method
	Params string
}

// Questions returns an answer's input requests in their legacy form, and whether the answer asks for a retry.
func Questions(answer wire.Message) (questions []Question, retry bool) {
	if answer.Get("result.resultType").Str != "input_required" {
		return nil, false
	}
	for key, request := range answer.Get("result.inputRequests").ForEach {
		q := Question{key.Str, wire.Method(request.Get("method").Str), request.Get("params").Raw}
		if gjson.Get(q.Params, "mode").Str == "url" {
			q.Params = set(q.Params, "elicitationId", wire.Quote(rand.Text()))
		}
		questions = append(questions, q)
	}
	return questions, true
}

// Retry returns the request under a new id, with the answer's state and the client's result for each question.
func Retry(request, answer wire.Message, questions []Question, results []string) wire.Message {
	request = request.Without("params.requestState", "params.inputResponses").WithID(wire.StringID("breakwater-" + rand.Text()))
	if state := answer.Get("result.requestState"); state.Exists() {
		request = request.With("params.requestState", state.Raw)
	}
	members := make([]string, len(questions))
	for i, q := range questions {
		members[i] = wire.Quote(q.Key) + ":" + cmp.Or(results[i], "{}")
	}
	if len(members) > 0 {
		request = request.With("params.inputResponses", "{"+strings.Join(members, ",")+"}")
	}
	request.Continues = true
	return request
}

// ForLegacy translates a modern server's answer to a legacy request.
func ForLegacy(answer, request wire.Message) wire.Message {
	answer = answer.WithID(request.ID)
	if answer.Failed {
		if request.Method == wire.ReadResource && request.Name != "" && answer.ErrorCode() == wire.CodeInvalidParams {
			return withCode(answer, wire.CodeResourceNotFound)
		}
		return answer
	}
	answer = withoutEmptyMeta(answer.Without("result.resultType", "result.ttlMs", "result.cacheScope", "result."+metaServer), "result")
	if content := answer.Get("result.structuredContent"); content.Exists() && !content.IsObject() {
		answer = answer.Without("result.structuredContent")
	}
	if tools := answer.Get("result.tools"); request.Method == wire.ListTools && strings.Contains(tools.Raw, "outputSchema") {
		answer = answer.With("result.tools", array(tools.Array(), func(tool gjson.Result) string { return LegacyTool(tool.Raw) }))
	}
	return answer
}

// LegacyTool drops an output schema whose type is not "object". A legacy client would reject the whole listing otherwise.
func LegacyTool(tool string) string {
	if !strings.Contains(tool, `"outputSchema"`) {
		return tool
	}
	if schema := gjson.Get(tool, "outputSchema"); schema.Exists() && schema.Get("type").Str != "object" {
		tool, _ = sjson.Delete(tool, "outputSchema") // the path is a constant
	}
	return tool
}
