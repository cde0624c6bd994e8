package wire

import (
	"bytes"
	"regexp"

	"github.com/tidwall/gjson"
)

// IsError reports whether a response, or the start of one, is a JSON-RPC error.
func IsError(raw []byte) bool {
	const head = 4 << 10 // an error has no large member before its own
	return bytes.Contains(raw[:min(len(raw), head)], []byte(`"error"`)) && gjson.GetBytes(raw, "error").Type > gjson.False
}

// IsToolError reports whether a response, or the start of one, is a result with isError set. It parses
// raw only if that key is in the first or last 64 KiB, since it comes before or after any large content.
func IsToolError(raw []byte) bool {
	const edge = 64 << 10
	key := []byte(`Error"`) // a search is fastest if its first byte is rare
	head, tail := raw[:min(len(raw), edge)], raw[max(len(raw)-edge, min(len(raw), edge/2)):]
	mentioned := bytes.Contains(head, key) || bytes.Contains(tail, key)
	return mentioned && gjson.GetBytes(raw, "result.isError").Type > gjson.False
}

// MapText returns the message with f applied to each of its strings but the id.
// If the message is not a JSON-RPC response, f is also applied to its text as a whole.
func (m Message) MapText(f func(string) string) Message {
	mapped := mapStrings(text(m.Raw), f)
	if m.Kind != Response {
		mapped = f(mapped)
	}
	m.Raw = []byte(mapped)
	if m.Kind == Response && m.ID != "" && m.Get("id").Raw != string(m.ID) {
		return m.WithID(m.ID)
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
