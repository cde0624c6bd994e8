package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Path is the keys that lead from a message to one of its members.
type Path []string

// Edit is one change to a message.
type Edit struct {
	path   Path
	action action
	value  string
}

type action uint8

const (
	set action = iota
	remove
	removeIfEmpty
)

// Set gives the member at a path the given JSON text. It adds the objects on the way that are missing or null.
func Set(path Path, value string) Edit { return Edit{path, set, value} }

// Remove removes the member at a path.
func Remove(path Path) Edit { return Edit{path: path, action: remove} }

// RemoveIfEmpty removes the object at a path if the other edits leave it without members.
func RemoveIfEmpty(path Path) Edit { return Edit{path: path, action: removeIfEmpty} }

// Edit returns the message with all the edits made. However many they are, its bytes are copied once.
// The message must be valid JSON. If two edits set the same member, the first wins.
func (m Message) Edit(edits ...Edit) Message {
	if m.pendingID {
		edits = append(slices.Clip(edits), Set(Path{"id"}, string(m.ID)))
	}
	if m.pendingName {
		edits = append(slices.Clip(edits), Set(Path{"params", "name"}, Quote(m.Name)))
	}
	size := len(m.Raw)
	for _, e := range edits {
		size += len(e.value)
		for _, key := range e.path {
			size += len(`,"":{}`) + len(key)
		}
	}
	root := gjson.Parse(text(m.Raw))
	if !root.IsObject() {
		return m
	}
	m.Raw, _ = appendEdited(make([]byte, 0, size), root, edits, 0)
	m.pendingID, m.pendingName = false, false
	if m.Kind != Response {
		m.Params = m.Get("params").Raw
	}
	return m
}

// WithName returns a request that is about another tool or prompt. Only Name changes at once.
// Raw and Params follow with the next Edit, or in Bytes, which saves a copy of the message.
func (m Message) WithName(name string) Message {
	m.Name, m.pendingName = name, true
	return m
}

// Reissued returns the message under another id. As with WithName, only ID changes at once.
func (m Message) Reissued(id ID) Message {
	m.ID, m.pendingID = id, true
	return m
}

// Bytes returns the message as it is to be sent.
func (m Message) Bytes() []byte {
	if m.pendingID || m.pendingName {
		return m.Edit().Raw
	}
	return m.Raw
}

// appendEdited appends an object with its edits made, and keeps the object's white space.
// The first depth keys of each edit's path lead to this object.
func appendEdited(out []byte, object gjson.Result, edits []Edit, depth int) (_ []byte, empty bool) {
	out, empty = append(out, '{'), true
	// lead is the text from the end of the last value to the start of this one.
	member := func(lead, key string, value gjson.Result) {
		before := len(out)
		if afterComma, ok := strings.CutPrefix(strings.TrimLeft(lead, space), ","); ok {
			lead = afterComma
		}
		if !empty {
			out = append(out, ',')
		}
		var kept bool
		out, kept = appendValue(append(out, lead...), value, editsOf(edits, depth, key), depth+1)
		if !kept {
			out = out[:before]
		}
		empty = empty && !kept
	}
	rest := object.Raw[len("{"):]
	var seen []string
	for key, value := range object.ForEach {
		afterKey := rest[strings.IndexByte(rest, '"')+len(key.Raw):]
		start := len(rest) - len(strings.TrimLeft(afterKey, space+":"))
		member(rest[:start], key.Str, value)
		rest = rest[start+len(value.Raw):]
		if !slices.Contains(seen, key.Str) && slices.ContainsFunc(edits, func(e Edit) bool { return e.path[depth] == key.Str }) {
			seen = append(seen, key.Str)
		}
	}
	for _, e := range edits {
		if key := e.path[depth]; e.action == set && !slices.Contains(seen, key) {
			seen = append(seen, key)
			member(Quote(key)+":", key, gjson.Result{})
		}
	}
	return append(out, rest...), empty
}

const space = " \t\r\n"

func editsOf(edits []Edit, depth int, key string) (matching []Edit) {
	for _, e := range edits {
		if e.path[depth] == key {
			matching = append(matching, e)
		}
	}
	return matching
}

// appendValue appends a member's value with its edits made. It reports false if the member is to be removed.
func appendValue(out []byte, value gjson.Result, edits []Edit, depth int) (_ []byte, kept bool) {
	var within []Edit
	dropsEmpty, adds := false, false
	for _, e := range edits {
		switch {
		case len(e.path) > depth:
			within, adds = append(within, e), adds || e.action == set
		case e.action == set:
			return append(out, e.value...), true
		case e.action == remove:
			return out, false
		default:
			dropsEmpty = true
		}
	}
	if adds && value.Type == gjson.Null {
		value = gjson.Parse("{}")
	}
	if len(edits) == 0 || !value.IsObject() {
		return append(out, value.Raw...), true
	}
	out, empty := appendEdited(out, value, within, depth)
	return out, !dropsEmpty || !empty
}
