package era

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
)

// This file is for a legacy client in front of a modern upstream.

// ToModern returns a legacy request as a modern one. hello is its session's initialize parameters, and level its log level or "".
func ToModern(m wire.Message, hello, level string) wire.Message {
	if !gjson.Parse(m.Params).IsObject() {
		m = m.With("params", "{}")
	}
	m = WithoutTasks(m).With("params."+metaVersion, wire.Quote(string(wire.LatestModern))).
		With("params."+metaCapabilities, only(gjson.Get(hello, "capabilities"), "elicitation", "sampling", "roots", "experimental"))
	if client := gjson.Get(hello, "clientInfo"); client.IsObject() {
		m = m.With("params."+metaClient, client.Raw)
	}
	if level != "" {
		m = m.With("params."+metaLevel, wire.Quote(level))
	}
	return m
}

// Headers returns those of a legacy request, with the ones that mirror its modern form. tool is the definition of the tool that it calls, or "".
func Headers(legacy http.Header, m wire.Message, tool string) http.Header {
	header := http.Header{}
	for name, values := range legacy {
		if !strings.HasPrefix(name, "Mcp-") {
			header[name] = values
		}
	}
	header.Set(mcp.HeaderProtocolVersion, string(wire.LatestModern))
	for name, value := range mcp.StandardHeaders(string(wire.LatestModern), mcp.MCPMethod(m.Method), json.RawMessage(m.Params)) {
		header.Set(name, value)
	}
	if annotated := mirrored(tool); annotated != nil {
		for name, value := range mcp.GenerateParamHeaders(annotated, json.RawMessage(m.Params)) {
			header.Set(name, value)
		}
	}
	return header
}

// mirrored returns a tool if some of its arguments go in headers too, and otherwise nil.
func mirrored(tool string) *mcp.Tool {
	if !strings.Contains(tool, "x-mcp-header") {
		return nil
	}
	return &mcp.Tool{RawInputSchema: json.RawMessage(gjson.Get(tool, "inputSchema").Raw)}
}

// Question is one thing that a modern server has to know before it can go on.
type Question struct {
	Key    string
	Method wire.Method
	Params string
}

// Questions returns those of an answer as a legacy server would put them, and whether it is one that asks for a retry.
func Questions(answer wire.Message) (questions []Question, retry bool) {
	if answer.Get("result.resultType").Str != "input_required" {
		return nil, false
	}
	answer.Get("result.inputRequests").ForEach(func(key, request gjson.Result) bool {
		q := Question{key.Str, wire.Method(request.Get("method").Str), request.Get("params").Raw}
		if gjson.Get(q.Params, "mode").Str == "url" {
			q.Params = set(q.Params, "elicitationId", wire.Quote(rand.Text()))
		}
		questions = append(questions, q)
		return true
	})
	return questions, true
}

// Retry returns a request again under a new id, with the results that an answer's questions have got.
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

// ForLegacy returns a modern server's answer as the one to a legacy request.
func ForLegacy(answer, request wire.Message) wire.Message {
	answer = answer.WithID(request.ID)
	if answer.Failed {
		if request.Method == wire.ReadResource && request.Name != "" && answer.ErrorCode() == wire.CodeInvalidParams {
			return answer.With("error.code", "-32002")
		}
		return answer
	}
	answer = withoutEmptyMeta(answer.Without("result.resultType", "result.ttlMs", "result.cacheScope", "result."+metaServer), "result")
	if content := answer.Get("result.structuredContent"); content.Exists() && !content.IsObject() {
		answer = answer.Without("result.structuredContent")
	}
	if tools := answer.Get("result.tools"); request.Method == wire.ListTools && strings.Contains(tools.Raw, "outputSchema") {
		var fit []string
		for _, tool := range tools.Array() {
			fit = append(fit, LegacyTool(tool.Raw))
		}
		answer = answer.With("result.tools", "["+strings.Join(fit, ",")+"]")
	}
	return answer
}

// LegacyTool drops an output schema that is not that of an object. A legacy client would refuse the whole listing for it.
func LegacyTool(tool string) string {
	if !strings.Contains(tool, `"outputSchema"`) {
		return tool
	}
	if schema := gjson.Get(tool, "outputSchema"); schema.Exists() && schema.Get("type").Str != "object" {
		tool, _ = sjson.Delete(tool, "outputSchema") // the path is a constant
	}
	return tool
}
