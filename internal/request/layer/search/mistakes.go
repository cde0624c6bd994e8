package search

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/request/listing"
)

// maxNamedArguments bounds the arguments that one error names.
const maxNamedArguments = 10

// mistakeFor says how the arguments are badly nested, or returns "". Their values are for the upstream to judge.
func (inner wrapped) mistakeFor(tool listing.Tool) string {
	arguments, properties := inner.arguments, gjson.Get(tool.Definition, "inputSchema.properties")
	nestedTwice := arguments.IsObject() && arguments.Get("arguments").IsObject() && properties.IsObject() && !properties.Get("arguments").Exists()
	switch {
	case inner.misplaced != nil:
		return "the tool's own arguments belong inside one object called arguments, and not beside name as " + strings.Join(inner.misplaced, ", ") + "."
	case arguments.Type == gjson.String:
		return "arguments must be a JSON object, and not a string that holds one."
	case !arguments.IsObject() && arguments.Type != gjson.Null:
		return "arguments must be a JSON object, with a member for each of the tool's own arguments."
	case nestedTwice:
		return "arguments holds another object called arguments, which the tool does not take."
	default:
		return ""
	}
}

// exampleCall shows a call of the tool through the wrapper, with a placeholder for each required argument. tool may be zero.
func exampleCall(wrapper string, tool listing.Tool) string {
	schema := gjson.Get(tool.Definition, "inputSchema")
	names := schema.Get("required").Array()
	if len(names) == 0 {
		names = schema.Get("properties.@keys").Array()
	}
	var members []string
	for _, name := range names[:min(len(names), maxNamedArguments)] {
		kind := schema.Get("properties." + gjson.Escape(name.Str) + ".type").Str
		members = append(members, fmt.Sprintf("%.80q: <%.20s>", name.Str, cmp.Or(kind, "value")))
	}
	if tool.Name == "" {
		tool.Name, members = "SERVICE__TOOL", []string{`"its_argument": <value>`}
	}
	return fmt.Sprintf(`Call %s like this: {"name": %.200q, "arguments": {%s}}`, wrapper, tool.Name, strings.Join(members, ", "))
}
