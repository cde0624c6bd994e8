// Package wire reads JSON-RPC messages without rewriting them.
//
// A Message keeps its original bytes, and the few fields that the gateway routes
// on. A field that has to change is spliced into those bytes, so large integers,
// number spellings and unknown fields are preserved.
package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Kind tells the three shapes of JSON-RPC message apart.
type Kind uint8

// The zero Kind is none of these: the bytes were not a JSON-RPC message.
const (
	Request Kind = iota + 1
	Notification
	Response
)

// Message is one JSON-RPC message. Its strings share memory with Raw, which
// must not be modified; clone a string that is to outlive the message.
type Message struct {
	Raw    []byte
	ID     ID
	Method Method

	// Params is the JSON text of the parameters, if there are any.
	Params string
	// Name is the tool, prompt or resource that a client's request is about.
	Name string
	// Version is the protocol version that a client's request names in _meta.
	Version Version

	// The small fields come last, where they share one word. Every layer copies a Message.

	Kind Kind
	// Failed marks a response that carries an error instead of a result.
	Failed bool
	// Continues marks a request that carries requestState, and so resumes work that the upstream has begun.
	Continues bool

	// These are set while Raw has another id or name than the fields.
	pendingID, pendingName bool
}

// Param returns the named parameter if it is a string, and "" otherwise.
func (m Message) Param(name string) string {
	return gjson.Get(m.Params, name).Str
}

// Get returns the value at a gjson path.
func (m Message) Get(path string) gjson.Result { return gjson.Get(text(m.Raw), path) }

// Result returns the JSON text of a response's result, or "".
func (m Message) Result() string { return gjson.GetBytes(m.Raw, "result").Raw }

// ResultVersion returns the protocol version that an initialize result has negotiated.
func (m Message) ResultVersion() Version {
	return Version(gjson.GetBytes(m.Raw, "result.protocolVersion").Str)
}

// ErrorText returns the message of an error response.
func (m Message) ErrorText() string { return gjson.GetBytes(m.Raw, "error.message").Str }

// ErrorCode returns the code of an error response.
func (m Message) ErrorCode() Code { return Code(gjson.GetBytes(m.Raw, "error.code").Int()) }

// CancelledID returns the id of the request that a cancellation names, and ""
// for any other message.
func (m Message) CancelledID() ID {
	if m.Method != Cancelled {
		return ""
	}
	return idOf(gjson.Get(m.Params, "requestId"))
}

// WithID returns the message with another id.
func (m Message) WithID(id ID) Message {
	m.Raw, m.ID, m.pendingID = splice(m.Raw, "id", string(id)), id, false
	if m.Kind != Response {
		m.Params = m.Get("params").Raw // or it would keep the old bytes in memory
	}
	return m
}

// WithParam returns the message with one parameter set to the given JSON text.
// It leaves a message whose parameters are not an object as it is.
func (m Message) WithParam(name, value string) Message {
	if !gjson.Parse(m.Params).IsObject() {
		return m
	}
	return m.With("params."+name, value)
}

// With returns the message with the member at a path set to the given JSON text.
func (m Message) With(path, value string) Message {
	m.Raw = splice(m.Raw, path, value)
	if m.Kind != Response {
		m.Params = gjson.Get(text(m.Raw), "params").Raw
	}
	return m
}

// Without returns the message without the members at the given paths.
func (m Message) Without(paths ...string) Message {
	for _, path := range paths {
		if raw, err := sjson.DeleteBytes(m.Raw, path); err == nil {
			m.Raw = raw
		}
	}
	m.Params = gjson.Get(text(m.Raw), "params").Raw
	return m
}

func splice(raw []byte, path, value string) []byte {
	if old := gjson.Get(text(raw), path); old.Index > 0 { // sjson would copy the message several times
		return slices.Concat(raw[:old.Index], []byte(value), raw[old.Index+len(old.Raw):])
	}
	out, err := sjson.SetRawBytes(raw, path, []byte(value))
	if err != nil {
		return raw // sjson refuses only a malformed path, and ours are constants
	}
	return out
}

// Quote returns s as a JSON string.
func Quote(s string) string {
	if !strings.ContainsFunc(s, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
		return `"` + s + `"` // most names and ids, without the cost of an encoder
	}
	return string(encode(s))
}

// encode marshals one of this package's own values, which cannot fail. Angle
// brackets stay as they are, since the text is read by people and not by browsers.
func encode[T any](value T) []byte {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		panic("wire: " + err.Error())
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// text views raw as a string without copying what may be megabytes.
func text(raw []byte) string {
	return unsafe.String(unsafe.SliceData(raw), len(raw)) //nolint:gosec // messages are never modified in place
}
