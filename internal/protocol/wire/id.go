package wire

import (
	"strconv"

	"github.com/tidwall/gjson"
)

// ID is a request id as JSON text: a number, or a string with its quotes.
// It is empty when the id is absent or null.
type ID string

// StringID returns the id that is the string s.
func StringID(s string) ID { return ID(Quote(s)) }

// ParseID returns text as an id if it is exactly one JSON string or number.
func ParseID(text string) (ID, bool) {
	if nestsDeeperThan([]byte(text), 0) || !gjson.Valid(text) {
		return "", false
	}
	id := idOf(gjson.Parse(text))
	return id, id != "" && string(id) == text
}

func idOf(value gjson.Result) ID {
	if value.Type != gjson.String && value.Type != gjson.Number {
		return ""
	}
	return ID(value.Raw)
}

// Text returns the content of an id that is a string, and "" for a number.
func (id ID) Text() string { return gjson.Parse(string(id)).Str }

// Matches reports whether two ids name the same request. Peers decode and
// encode ids again, so escapes may differ, and a number may come back rounded
// to a float64.
func (id ID) Matches(other ID) bool {
	return id == other || id.Canonical() == other.Canonical()
}

// MatchesInOtherType reports whether one id is a number, and the other is that number as a string.
// Servers that keep ids in a variable of one type answer in this way, and the TypeScript client accepts it.
func (id ID) MatchesInOtherType(other ID) bool {
	return id != "" && other != "" && (id == `"`+other+`"` || other == `"`+id+`"`)
}

// Canonical returns a spelling that all matching ids share.
func (id ID) Canonical() string {
	value := gjson.Parse(string(id))
	switch {
	case value.Type == gjson.String:
		return `"` + value.Str
	case value.Type != gjson.Number:
		return ""
	case value.Num == 0: // -0 too
		return "0"
	default:
		return strconv.FormatFloat(value.Num, 'g', -1, 64)
	}
}
