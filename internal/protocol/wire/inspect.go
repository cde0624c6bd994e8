package wire

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// maxUpstreamDepth protects the stack. encoding/json has the same limit.
const maxUpstreamDepth = 10_000

// Inspect reads what an upstream sent, as leniently as a client would. The
// result's Kind is zero if raw is not one JSON-RPC message.
func Inspect(raw []byte) Message {
	if !wellFormed(raw) {
		return Message{Raw: raw}
	}
	return InspectHead(raw)
}

// InspectHead is Inspect for the start of a message that is too large to buffer.
// It reports the members that begin in head, and cannot check the syntax.
func InspectHead(head []byte) Message {
	m := Message{Raw: head}
	root := gjson.Parse(text(head))
	if !root.IsObject() {
		return m
	}
	answered := false
	for key, value := range root.ForEach {
		switch key.Str {
		case "id":
			m.ID = idOf(value)
		case "method":
			m.Method = Method(value.Str)
		case "params":
			m.Params = value.Raw
		case "result":
			answered = true
		case "error":
			// Web frameworks also answer {"error": ...}, but without a numeric code.
			m.Failed = value.IsObject() && value.Get("code").Type == gjson.Number
		}
	}
	switch {
	case m.Method != "" && m.ID != "":
		m.Kind = Request
	case m.Method != "":
		m.Kind = Notification
	case answered || m.Failed:
		m.Kind = Response
	}
	return m
}

// InspectBatch returns the messages of a batch that an upstream sent, or nil
// if raw is anything else.
func InspectBatch(raw []byte) []Message {
	root := gjson.Parse(text(raw))
	if !root.IsArray() || !wellFormed(raw) {
		return nil
	}
	var members []Message
	for _, value := range root.Array() {
		m := InspectHead([]byte(value.Raw))
		if m.Kind == 0 {
			return nil
		}
		members = append(members, m)
	}
	return members
}

func wellFormed(raw []byte) bool {
	return !nestsDeeperThan(raw, maxUpstreamDepth) && gjson.ValidBytes(raw)
}

// Skim is a faster Inspect for a large answer that will only be relayed. It reads the top-level members. Within
// the result it checks only that each string and bracket is closed. ok is true only for a successful response.
// whole says whether raw is the entire message, or only its start.
func Skim(raw []byte, whole bool) (m Message, ok bool) {
	short := outline(raw)
	m = InspectHead(short)
	ok = m.Kind == Response && !m.Get("error").Exists() && (!whole || wellFormed(short))
	return Message{Raw: raw, Kind: Response, ID: m.ID}, ok
}

// outline returns a JSON text with its nested objects and arrays emptied.
func outline(raw []byte) (short []byte) {
	for depth, i := 0, 0; i < len(raw); {
		start, shown := i, depth <= 1
		i++
		switch raw[start] {
		case '"':
			i = endOfString(raw, i)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			shown = depth <= 1
		}
		if shown {
			short = append(short, raw[start:i]...)
		}
	}
	return short
}

// endOfString returns the index after the quote that closes the string whose content starts at i, or len(raw).
func endOfString(raw []byte, i int) int {
	for {
		n := bytes.IndexByte(raw[i:], '"')
		if n < 0 {
			return len(raw)
		}
		escapes := 0
		for escapes < n && raw[i+n-escapes-1] == '\\' {
			escapes++
		}
		i += n + 1
		if escapes%2 == 0 {
			return i
		}
	}
}
