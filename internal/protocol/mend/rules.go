package mend

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// rule returns the text that a value is to have: its own if it is sound.
type rule func(at location, value gjson.Result) string

// fields has the rules for an object's members.
type fields map[string]rule

// member is one key of an object, with its value.
type member struct{ key, value gjson.Result }

// membersOf returns an object's members as JavaScript reads them: a repeated key has its last value.
func membersOf(object gjson.Result) (members []member, repeats bool) {
	position := map[string]int{}
	for key, value := range object.ForEach {
		if i, seen := position[key.Str]; seen {
			members[i].value, repeats = value, true
			continue
		}
		position[key.Str] = len(members)
		members = append(members, member{key, value})
	}
	return members, repeats
}

// lookUp returns the value that membersOf has for a key.
func lookUp(object gjson.Result, name string) (found gjson.Result) {
	for key, value := range object.ForEach {
		if key.Type == gjson.String && key.Str == name {
			found = value
		}
	}
	return found
}

// editMembers returns an object with the text that edit gives for each member.
func editMembers(at location, object gjson.Result, edit func(key string, value gjson.Result) string) string {
	members, changed := membersOf(object)
	if changed {
		at.replace(absent, "has a key twice")
	}
	texts := make([]string, len(members))
	for i, m := range members {
		texts[i] = edit(m.key.Str, m.value)
		changed = changed || texts[i] != m.value.Raw
	}
	if !changed {
		return object.Raw
	}
	var kept []string
	for i, text := range texts {
		if text != absent {
			kept = append(kept, members[i].key.Raw+":"+text)
		}
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// withMember adds a member to the end of an object.
func withMember(object, key, value string) string {
	start := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(object), "}"))
	if start != "{" {
		start += ","
	}
	return start + wire.Quote(key) + ":" + value + "}"
}

// object is the rule for an object. The rules in required also run for a missing member. Unknown members stay as they are.
func object(required, optional fields) rule {
	requiredKeys := slices.Sorted(maps.Keys(required))
	return func(at location, value gjson.Result) string {
		if !value.IsObject() {
			return at.replace(absent, "is not an object")
		}
		text := editMembers(at, value, func(key string, member gjson.Result) string {
			if mend := required[key]; mend != nil {
				return mend(at.below(key), member)
			}
			if mend := optional[key]; mend != nil {
				return mend(at.below(key), member)
			}
			return member.Raw
		})
		for _, key := range requiredKeys {
			if lookUp(value, key).Exists() {
				continue
			}
			if added := required[key](at.below(key), gjson.Result{}); added != absent {
				text = withMember(text, key, added)
			}
		}
		return text
	}
}

// list is the rule for an array. A single item in its place becomes an array of one.
func list(item rule) rule {
	return func(at location, value gjson.Result) string {
		if isNothing(value) && !value.IsArray() {
			return at.replace(absent, "is not an array")
		}
		items, changed := value.Array(), !value.IsArray()
		if changed {
			at.replace(absent, "is not an array")
		}
		var kept []string
		for _, old := range items {
			text := item(location{at.report, at.path + "[]"}, old)
			changed = changed || text != old.Raw
			if text != absent {
				kept = append(kept, text)
			}
		}
		if !changed {
			return value.Raw
		}
		return "[" + strings.Join(kept, ",") + "]"
	}
}

// isNothing reports whether a value is one of the ways in which languages write that there is none. PHP's is [].
func isNothing(value gjson.Result) bool {
	if value.Type == gjson.JSON {
		return strings.Trim(value.Raw[1:], " \t\r\n]}") == ""
	}
	return value.Type == gjson.Null
}

// keepIf is the rule for an optional value that is removed unless it is sound. want completes "is not".
func keepIf(want string, sound func(gjson.Result) bool) rule {
	return func(at location, value gjson.Result) string {
		if sound(value) {
			return value.Raw
		}
		return at.replace(absent, "is not "+want)
	}
}

func oneOf(words ...string) rule {
	return keepIf("one of "+strings.Join(words, ", "), func(value gjson.Result) bool { return slices.Contains(words, value.Str) })
}

func isString(value gjson.Result) bool { return value.Type == gjson.String }

func isNumber(value gjson.Result) bool { return value.Type == gjson.Number }

var (
	anyString = keepIf("a string", isString)
	anyObject = keepIf("an object", gjson.Result.IsObject)
)

// prose is the rule for text that people and models read. Some servers send its lines as an array.
func prose(at location, value gjson.Result) string {
	if !value.IsArray() || isNothing(value) || !every(value, isString) {
		return anyString(at, value)
	}
	var lines []string
	for _, line := range value.ForEach {
		lines = append(lines, line.Str)
	}
	return at.replace(wire.Quote(strings.Join(lines, "\n")), "is not a string")
}

// flag is the rule for a boolean, which some servers quote.
func flag(at location, value gjson.Result) string {
	switch word := strings.ToLower(value.Str); {
	case value.IsBool():
		return value.Raw
	case word == "true" || word == "false":
		return at.replace(word, "is not a boolean")
	default:
		return at.replace(absent, "is not a boolean")
	}
}

// every reports whether all items of an array, or all members of an object, are sound.
func every(container gjson.Result, sound func(gjson.Result) bool) bool {
	for _, value := range container.ForEach {
		if !sound(value) {
			return false
		}
	}
	return true
}
