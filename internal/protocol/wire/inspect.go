package wire

import "github.com/tidwall/gjson"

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
