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
	if gjson.Parse(m.Params).IsArray() {
		m = m.With("params", "{}")
	}
	edits := []wire.Edit{
		wire.Remove(inParams("task")),
		wire.Set(inMeta(mcp.MetaKeyProtocolVersion), wire.Quote(string(wire.LatestModern))),
		wire.Set(inMeta(mcp.MetaKeyClientCapabilities), objectMembers(gjson.Get(initializeParams, "capabilities"), "elicitation", "sampling", "roots", "experimental")),
	}
	if client := gjson.Get(initializeParams, "clientInfo"); client.IsObject() {
		edits = append(edits, wire.Set(inMeta(mcp.MetaKeyClientInfo), client.Raw))
	}
	if level != "" {
		edits = append(edits, wire.Set(inMeta(mcp.MetaKeyLogLevel), wire.Quote(level)))
	}
	return m.Edit(edits...)
}

// Headers returns a legacy request's headers, with the Mcp- headers replaced by those that the modern request m needs.
// tool is the definition of the tool that m calls, or "".
func Headers(legacy http.Header, m wire.Message, tool string) http.Header {
	header := http.Header{}
	maps.Copy(header, legacy)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Mcp-") })
	header.Set(mcp.HeaderProtocolVersion, string(wire.LatestModern))
	named := "{}" // only the name and the URI, since mcp.StandardHeaders would copy and decode all arguments
	for _, key := range []string{"name", "uri"} {
		if value := gjson.Get(m.Params, key); value.Exists() {
			named = set(named, key, value.Raw)
		}
	}
	for name, value := range mcp.StandardHeaders(string(wire.LatestModern), mcp.MCPMethod(m.Method), json.RawMessage(named)) {
		header.Set(name, value)
	}
	if annotated := withHeaderParams(tool); annotated != nil {
		for name, value := range mcp.GenerateParamHeaders(annotated, headerArguments(m, tool)) {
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

// headerArguments returns a call's parameters with only the arguments in which the tool's schema marks something as a header.
func headerArguments(m wire.Message, tool string) json.RawMessage {
	var members []string
	properties := gjson.Get(tool, "inputSchema.properties").Map()
	for key, value := range gjson.Get(m.Params, "arguments").ForEach {
		if strings.Contains(properties[key.Str].Raw, "x-mcp-header") {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	return json.RawMessage(`{"arguments":{` + strings.Join(members, ",") + `}}`)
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
	members := make([]string, len(questions))
	for i, q := range questions {
		members[i] = wire.Quote(q.Key) + ":" + cmp.Or(results[i], "{}")
	}
	state, responses := wire.Remove(inParams("requestState")), wire.Remove(inParams("inputResponses"))
	if given := answer.Get("result.requestState"); given.Exists() {
		state = wire.Set(inParams("requestState"), given.Raw)
	}
	if len(members) > 0 {
		responses = wire.Set(inParams("inputResponses"), "{"+strings.Join(members, ",")+"}")
	}
	request = request.Reissued(wire.StringID("breakwater-"+rand.Text())).Edit(state, responses)
	request.Continues = true
	return request
}

// ForLegacy translates a modern server's answer to a legacy request.
func ForLegacy(answer, request wire.Message) wire.Message {
	if answer.Failed {
		answer = answer.WithID(request.ID)
		if request.Method == wire.ReadResource && request.Name != "" && answer.ErrorCode() == wire.CodeInvalidParams {
			return withCode(answer, wire.CodeResourceNotFound)
		}
		return answer
	}
	edits := []wire.Edit{
		wire.Remove(inResult("resultType")), wire.Remove(inResult("ttlMs")), wire.Remove(inResult("cacheScope")),
		wire.Remove(inResult("_meta", mcp.MetaKeyServerInfo)), wire.RemoveIfEmpty(inResult("_meta")),
	}
	if content := answer.Get("result.structuredContent"); content.Exists() && !content.IsObject() {
		edits = append(edits, wire.Remove(inResult("structuredContent")))
	}
	if request.Method == wire.ListTools {
		if tools := answer.Get("result.tools"); strings.Contains(tools.Raw, "outputSchema") {
			edits = append(edits, wire.Set(inResult("tools"), array(tools.Array(), func(tool gjson.Result) string { return LegacyTool(tool.Raw) })))
		}
	}
	return answer.Reissued(request.ID).Edit(edits...)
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
