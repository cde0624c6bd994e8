package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
)

// Limits on what a client may send.
const (
	MaxBody  = 16 << 20
	maxDepth = 1000
	maxBatch = 100
	// An id travels in event ids, and so in a header.
	maxID = 1 << 10
)

// Body is what a client posted: one message, or the members of a batch.
type Body struct {
	Messages []Message
	Batch    bool
}

// Decode reads a client's request body. It is strict wherever the gateway and
// an upstream could otherwise read the same bytes differently. The error is
// always a *DecodeError.
func Decode(raw []byte) (Body, error) {
	if err := checkSyntax(raw); err != nil {
		return Body{}, &DecodeError{Cause: err}
	}
	root := gjson.Parse(text(raw))
	if !root.IsArray() {
		m, err := decodeMessage(raw, root)
		if err != nil {
			return Body{}, &DecodeError{ID: m.ID, Cause: err}
		}
		return Body{Messages: []Message{m}}, nil
	}
	members, err := decodeBatch(root)
	if err != nil {
		return Body{}, &DecodeError{Cause: err}
	}
	return Body{Messages: members, Batch: true}, nil
}

// DecodeError says why a body was refused.
type DecodeError struct {
	// ID is the request's id, if it could be read beyond doubt.
	ID    ID
	Cause *Error
}

func (e *DecodeError) Error() string { return e.Cause.Message }
func (e *DecodeError) Unwrap() error { return e.Cause }

func invalid(message string) *Error { return &Error{Code: CodeInvalidRequest, Message: message} }

func checkSyntax(raw []byte) *Error {
	switch {
	case nestsDeeperThan(text(raw), maxDepth):
		return invalid(fmt.Sprintf("the body is nested more than %d levels deep", maxDepth))
	case !utf8.Valid(raw):
		return &Error{Code: CodeParse, Message: "the body is not valid JSON: it is not UTF-8"}
	case !gjson.ValidBytes(raw):
		return &Error{Code: CodeParse, Message: "the body is not valid JSON" + locateSyntaxError(raw)}
	}
	return nil
}

// locateSyntaxError asks the slower parser, which can say where and why.
func locateSyntaxError(raw []byte) string {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(raw, new(json.RawMessage))); ok {
		return fmt.Sprintf(": %v at byte %d", syntax, syntax.Offset)
	}
	return ""
}

func decodeBatch(root gjson.Result) (members []Message, err *Error) {
	root.ForEach(func(_, value gjson.Result) bool {
		if len(members) == maxBatch {
			err = invalid(fmt.Sprintf("the batch has more than %d members", maxBatch))
			return false
		}
		var m Message
		m, err = decodeMessage([]byte(value.Raw), value)
		if err == nil && m.Method == Initialize {
			err = invalid("initialize cannot be part of a batch")
		}
		if err != nil {
			err.Message = fmt.Sprintf("batch member %d: %s", len(members)+1, err.Message)
		}
		members = append(members, m)
		return err == nil
	})
	if len(members) == 0 {
		return nil, invalid("the batch is empty")
	}
	return members, err
}

func decodeMessage(raw []byte, root gjson.Result) (Message, *Error) {
	m := Message{Raw: raw}
	if !root.IsObject() {
		return m, invalid("a JSON-RPC message must be an object")
	}
	keys := [...]member{{key: "jsonrpc"}, {key: "id"}, {key: "method"}, {key: "params"}, {key: "result"}, {key: "error"}}
	if err := pick(root, keys[:]); err != nil {
		return m, err
	}
	version, id, method, params, result, failure := keys[0], keys[1], keys[2], keys[3], keys[4], keys[5]
	if len(id.Raw) > maxID {
		return m, invalid(fmt.Sprintf("the id is longer than %d bytes", maxID))
	}
	m.ID = idOf(id.Result)
	for _, k := range keys {
		if err := k.checkSpelling(); err != nil {
			return m, err
		}
	}

	switch {
	case version.Str != "2.0":
		return m, invalid(`"jsonrpc" must be "2.0"`)
	case result.Exists() || failure.Exists():
		if method.Exists() || result.Exists() == failure.Exists() {
			return m, invalid(`a message has exactly one of "method", "result" and "error"`)
		}
		if m.ID == "" && (result.Exists() || id.Type != gjson.Null) {
			return m, invalid(`a response needs the "id" of the request it answers`)
		}
		m.Kind, m.Failed = Response, failure.Exists()
		return m, nil
	case method.Str == "":
		return m, invalid(`"method" must be a non-empty string`)
	case ambiguous(method.Result):
		return m, errSurrogate("method")
	case id.Exists() && m.ID == "":
		return m, invalid(`"id" must be a string or a number`)
	case id.Num != math.Trunc(id.Num) || math.Abs(id.Num) >= math.MaxInt64:
		// An upstream would answer under another id, and be blamed for it.
		return m, invalid(`"id" must be a string, or an integer that fits in 64 bits`)
	case ambiguous(id.Result):
		return m, errSurrogate("id")
	case params.Type != gjson.JSON && params.Type != gjson.Null:
		return m, invalid(`"params" must be an object`)
	}
	m.Kind, m.Method, m.Params = Request, Method(method.Str), params.Raw
	if m.ID == "" {
		m.Kind = Notification
	}
	return m, m.decodeParams(params.Result)
}

func (m *Message) decodeParams(params gjson.Result) *Error {
	keys := [...]member{{key: "name"}, {key: "uri"}, {key: "_meta"}, {key: "requestState"}}
	if err := pick(params, keys[:]); err != nil {
		return err
	}
	for _, k := range keys[:2] {
		if k.key == m.Method.nameKey() {
			if err := k.checkSpelling(); err != nil {
				return err
			}
			if ambiguous(k.Result) {
				return errSurrogate(k.key)
			}
			m.Name = k.Str
		}
	}
	meta := [...]member{{key: mcp.MetaKeyProtocolVersion}}
	if err := pick(keys[2].Result, meta[:]); err != nil {
		return err
	}
	m.Version, m.Continues = Version(meta[0].Str), keys[3].Exists()
	return nil
}

// ambiguous reports whether a string has an escape for half of a surrogate pair,
// which some decoders drop, some replace and some keep.
func ambiguous(s gjson.Result) bool {
	return strings.Contains(s.Raw, `\u`) && strings.ContainsRune(s.Str, utf8.RuneError) &&
		strings.Count(s.Str, "\uFFFD") > strings.Count(s.Raw, "\uFFFD")+strings.Count(strings.ToLower(s.Raw), `\ufffd`)
}

func errSurrogate(key string) *Error {
	return invalid(fmt.Sprintf("%q holds half of a surrogate pair", key))
}

// member is a key that routing depends on, and what an object holds under it.
type member struct {
	key     string
	spelled string
	gjson.Result
}

// pick fills in the wanted members of an object. Keys match in any letter
// case, as they do for Go's decoder, and a repeat is refused, because some
// decoders keep the first and others the last.
func pick(object gjson.Result, wanted []member) (err *Error) {
	if !object.IsObject() {
		return nil
	}
	object.ForEach(func(key, value gjson.Result) bool {
		for i := range wanted {
			w := &wanted[i]
			if !strings.EqualFold(key.Str, w.key) {
				continue
			}
			if w.spelled != "" {
				err = invalid(fmt.Sprintf("the key %q is repeated (as %q and %q)", w.key, w.spelled, key.Str))
			}
			w.spelled, w.Result = key.Str, value
			break
		}
		return err == nil
	})
	return err
}

// checkSpelling refuses a key that only some decoders would see.
func (m member) checkSpelling() *Error {
	if m.spelled != "" && m.spelled != m.key {
		return invalid(fmt.Sprintf("the key %q must be spelled %q", m.spelled, m.key))
	}
	return nil
}

// nestsDeeperThan guards the recursive parsers. It takes any text, valid or not.
func nestsDeeperThan(doc string, limit int) bool {
	if len(doc) <= limit || strings.Count(doc, "{")+strings.Count(doc, "[") <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(doc); i++ {
		switch c := doc[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			if depth++; depth > limit {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}
