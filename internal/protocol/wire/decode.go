package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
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
	// A request id becomes part of event ids, which must fit in a header.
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
	// ID is the request's id, if it could be read unambiguously.
	ID    ID
	Cause *Error
}

func (e *DecodeError) Error() string { return e.Cause.Message }
func (e *DecodeError) Unwrap() error { return e.Cause }

func invalid(message string) *Error { return &Error{Code: CodeInvalidRequest, Message: message} }

func checkSyntax(raw []byte) *Error {
	switch {
	case nestsDeeperThan(raw, maxDepth):
		return invalid(fmt.Sprintf("the body is nested more than %d levels deep", maxDepth))
	case !utf8.Valid(raw):
		return &Error{Code: CodeParse, Message: "the body is not valid JSON: it is not UTF-8"}
	case !gjson.ValidBytes(raw):
		return &Error{Code: CodeParse, Message: "the body is not valid JSON" + locateSyntaxError(raw)}
	}
	return nil
}

// locateSyntaxError uses encoding/json, which is slower but reports the position and the cause.
func locateSyntaxError(raw []byte) string {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(raw, new(json.RawMessage))); ok {
		return fmt.Sprintf(": %v at byte %d", syntax, syntax.Offset)
	}
	return ""
}

func decodeBatch(root gjson.Result) (members []Message, _ *Error) {
	for _, value := range root.ForEach {
		if len(members) == maxBatch {
			return nil, invalid(fmt.Sprintf("the batch has more than %d members", maxBatch))
		}
		m, err := decodeMessage([]byte(value.Raw), value)
		if err == nil && m.Method == Initialize {
			err = invalid("initialize cannot be part of a batch")
		}
		if err != nil {
			return nil, invalid(fmt.Sprintf("batch member %d: %s", len(members)+1, err.Message))
		}
		members = append(members, m)
	}
	if len(members) == 0 {
		return nil, invalid("the batch is empty")
	}
	return members, nil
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
		// An upstream would round the id, and its answer would count as the upstream's failure.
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

// member is a key that routing depends on, with its spelling and its value in one object.
type member struct {
	key     string
	spelled string
	gjson.Result
}

// pick fills in the wanted members of an object. Keys match in any letter
// case, as they do for Go's decoder, and a repeat is refused, because some
// decoders keep the first and others the last.
func pick(object gjson.Result, wanted []member) *Error {
	if !object.IsObject() {
		return nil
	}
	for key, value := range object.ForEach {
		i := slices.IndexFunc(wanted, func(w member) bool { return strings.EqualFold(key.Str, w.key) })
		if i < 0 {
			continue
		}
		if w := wanted[i]; w.spelled != "" {
			return invalid(fmt.Sprintf("the key %q is repeated (as %q and %q)", w.key, w.spelled, key.Str))
		}
		wanted[i].spelled, wanted[i].Result = key.Str, value
	}
	return nil
}

// checkSpelling refuses a key that only some decoders would see.
func (m member) checkSpelling() *Error {
	if m.spelled != "" && m.spelled != m.key {
		return invalid(fmt.Sprintf("the key %q must be spelled %q", m.spelled, m.key))
	}
	return nil
}

// nestsDeeperThan guards the recursive parsers. It takes any text, valid or not.
func nestsDeeperThan(raw []byte, limit int) bool {
	if len(raw) <= limit || bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) <= limit {
		return false
	}
	for depth, i := 0, 0; i < len(raw); i++ {
		switch raw[i] {
		case '"':
			i = endOfString(raw, i+1) - 1
		case '{', '[':
			depth++
			if depth > limit {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}
