package wire

import (
	"bytes"
	"regexp"

	"github.com/tidwall/gjson"
)

// IsError reports whether a response, or the start of one, is a JSON-RPC error.
func IsError(raw []byte) bool { return hasMember(raw, `"error"`, "error") }

// IsToolError reports whether a response, or the start of one, is a result with isError set.
func IsToolError(raw []byte) bool { return hasMember(raw, `"isError"`, "result.isError") }

// hasMember reports whether the value at path is neither missing, null nor false. It parses raw only if key is
// in the first or last 64 KiB: the keys that say how a call ended come before or after an answer's large content.
func hasMember(raw []byte, key, path string) bool {
	const edge = 64 << 10
	head, tail := raw[:min(len(raw), edge)], raw[max(len(raw)-edge, min(len(raw), edge/2)):]
	mentioned := bytes.Contains(head, []byte(key)) || bytes.Contains(tail, []byte(key))
	return mentioned && gjson.GetBytes(raw, path).Type > gjson.False
}

// MapText returns the message with f applied to each string in its error or result.
// If the message is not a JSON-RPC response, f is applied to all of its text.
func (m Message) MapText(f func(string) string) Message {
	if m.Kind != Response {
		m.Raw = []byte(f(mapStrings(string(m.Raw), f)))
		return m
	}
	for _, member := range [...]string{"error", "result"} {
		before := m.Get(member).Raw
		if after := mapStrings(before, f); after != before {
			m.Raw = splice(m.Raw, member, after)
		}
	}
	return m
}

// jsonString matches any string. A key that has only letters is message structure, and is matched with its colon.
var jsonString = regexp.MustCompile(`"[A-Za-z]+"\s*:|"(?:[^"\\]|\\.)*"`)

// mapStrings applies f to the decoded strings of a JSON text. A string that f does not change keeps its spelling.
func mapStrings(doc string, f func(string) string) string {
	return jsonString.ReplaceAllStringFunc(doc, func(token string) string {
		decoded := gjson.Parse(token).Str
		if mapped := f(decoded); mapped != decoded && token[len(token)-1] != ':' {
			return Quote(mapped)
		}
		return token
	})
}
