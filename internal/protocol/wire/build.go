package wire

import (
	"cmp"
	"encoding/json"

	"github.com/mark3labs/mcp-go/mcp"
)

// Code is a JSON-RPC error code.
type Code int

// The codes that the gateway answers with or looks for.
const (
	CodeParse              Code = mcp.PARSE_ERROR
	CodeInvalidRequest     Code = mcp.INVALID_REQUEST
	CodeMethodNotFound     Code = mcp.METHOD_NOT_FOUND
	CodeInvalidParams      Code = mcp.INVALID_PARAMS
	CodeInternal           Code = mcp.INTERNAL_ERROR
	CodeHeaderMismatch     Code = mcp.HEADER_MISMATCH
	CodeMissingCapability  Code = -32021
	CodeUnsupportedVersion Code = mcp.UNSUPPORTED_PROTOCOL_VERSION
	// Only the legacy era has the next two codes.
	CodeResourceNotFound       Code = -32002
	CodeURLElicitationRequired Code = -32042
	// CodeGateway says that an upstream could not answer a well-formed request.
	// It lies outside the range that JSON-RPC and MCP reserve.
	CodeGateway Code = -31000
)

// Error is the error member of a JSON-RPC response.
type Error struct {
	Code    Code            `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Response returns the error as the answer to the request id. Without an id,
// the answer's is null.
func (e *Error) Response(id ID) Message {
	raw := `{"jsonrpc":"2.0","id":` + string(cmp.Or(id, "null")) + `,"error":` + string(encode(e)) + `}`
	return Message{Kind: Response, ID: id, Failed: true, Raw: []byte(raw)}
}

// UnsupportedVersion tells a client which revision it could have asked for.
func UnsupportedVersion(message string, requested, supported Version) *Error {
	data := struct {
		Supported []Version `json:"supported"`
		Requested Version   `json:"requested"`
	}{[]Version{supported}, requested}
	return &Error{Code: CodeUnsupportedVersion, Message: message, Data: encode(data)}
}

// NewRequest builds a request. params is JSON text, or "" for none.
func NewRequest(id ID, method Method, params string) Message {
	return Message{Kind: Request, ID: id, Method: method, Params: params, Raw: envelope(`"id":`+string(id)+`,`, method, params)}
}

// NewNotification builds a notification. params is JSON text, or "" for none.
func NewNotification(method Method, params string) Message {
	return Message{Kind: Notification, Method: method, Params: params, Raw: envelope("", method, params)}
}

// NewCancellation builds the notification that cancels the request id.
func NewCancellation(id ID, reason string) Message {
	return NewNotification(Cancelled, `{"requestId":`+string(id)+`,"reason":`+Quote(reason)+`}`)
}

// Pong builds the answer to a ping.
func Pong(id ID) Message { return NewResult(id, "{}") }

// ListenEnded builds the result with which a server ends a subscription gracefully.
func ListenEnded(id ID) Message {
	meta := `{"` + mcp.MetaKeySubscriptionID + `":` + string(id) + `}`
	return NewResult(id, `{"resultType":"complete","_meta":`+meta+`}`)
}

// NewResult builds the answer to the request id. value is JSON text.
func NewResult(id ID, value string) Message {
	return Message{Kind: Response, ID: id, Raw: []byte(`{"jsonrpc":"2.0","id":` + string(id) + `,"result":` + value + `}`)}
}

// Object returns the JSON text of an object with one string member.
func Object(key, value string) string {
	return "{" + Quote(key) + ":" + Quote(value) + "}"
}

func envelope(idMember string, method Method, params string) []byte {
	if params != "" {
		params = `,"params":` + params
	}
	return []byte(`{"jsonrpc":"2.0",` + idMember + `"method":` + Quote(string(method)) + params + `}`)
}
