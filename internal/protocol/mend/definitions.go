package mend

import (
	"maps"
	"regexp"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// Tool mends a tool.
func (m *Mender) Tool(definition string) Result {
	needsTask := false
	result := apply(definition, func(at location, tool gjson.Result) string {
		needsTask = lookUp(lookUp(tool, "execution"), "taskSupport").Str == "required"
		input := func(at location, schema gjson.Result) string { return m.inputSchema(at, schema, tool) }
		return entry("name", fields{"inputSchema": input}, fields{
			"outputSchema": m.outputSchema, "annotations": toolAnnotations, "execution": execution,
		})(at, tool)
	})
	if needsTask {
		return Result{Outcome: NeedsTask, Problem: "it runs only as a task"}
	}
	return result
}

// Prompt mends a prompt.
func (*Mender) Prompt(definition string) Result { return apply(definition, prompt) }

// Resource mends a resource.
func (*Mender) Resource(definition string) Result { return apply(definition, resource("uri")) }

// Template mends a resource template.
func (*Mender) Template(definition string) Result { return apply(definition, resource("uriTemplate")) }

// entry is the rule for a definition that clients refer to by its member key. It adds the fields that all kinds have.
func entry(key string, required, optional fields) rule {
	maps.Copy(optional, fields{"title": prose, "description": prose, "icons": list(icon), "_meta": anyObject})
	rest := object(required, optional)
	return func(at location, definition gjson.Result) string {
		switch name := lookUp(definition, key); {
		case name.Str == "":
			return at.below(key).refuse("is missing, or is not a string")
		case name.Str != definition.Get(key).Str: // the gateway reads the first, and clients the last
			return at.below(key).refuse("is given twice")
		default:
			return rest(at, definition)
		}
	}
}

var (
	toolAnnotations = object(nil, fields{"title": prose, "readOnlyHint": flag, "destructiveHint": flag, "idempotentHint": flag, "openWorldHint": flag})
	execution       = object(nil, fields{"taskSupport": oneOf("required", "optional", "forbidden")})
	iconFields      = object(nil, fields{"mimeType": anyString, "sizes": list(anyString), "theme": oneOf("light", "dark")})

	prompt         = entry("name", nil, fields{"arguments": list(argument)})
	argumentFields = object(nil, fields{"title": prose, "description": prose, "required": flag})

	resourceAnnotations = object(nil, fields{
		"audience":     list(oneOf("user", "assistant")),
		"priority":     keepIf("a number from 0 to 1", func(value gjson.Result) bool { return isNumber(value) && 0 <= value.Num && value.Num <= 1 }),
		"lastModified": keepIf("a time with its zone", isTimestamp),
	})
)

func icon(at location, value gjson.Result) string {
	if !isString(lookUp(value, "src")) {
		return at.replace(absent, "has no src")
	}
	return iconFields(at, value)
}

func argument(at location, value gjson.Result) string {
	switch {
	case isString(lookUp(value, "name")):
		return argumentFields(at, value)
	case isString(value):
		return at.replace(wire.Object("name", value.Str), "is not an object")
	case isNothing(value):
		return at.replace(absent, "has no name")
	default:
		return at.refuse("has no name")
	}
}

// resource is the rule for a resource or a template. Its address, in the member key, stands in for a missing name.
func resource(key string) rule {
	return func(at location, definition gjson.Result) string {
		name := func(at location, value gjson.Result) string {
			if isString(value) {
				return value.Raw
			}
			return at.replace(lookUp(definition, key).Raw, "is missing, or is not a string")
		}
		return entry(key, fields{"name": name}, fields{
			"mimeType": anyString, "size": keepIf("a whole number", isInteger), "annotations": resourceAnnotations,
		})(at, definition)
	}
}

func isInteger(value gjson.Result) bool {
	_, err := strconv.ParseInt(value.Raw, 10, 64)
	return err == nil
}

// timestamp is stricter than time.Parse, as the TypeScript clients are.
var timestamp = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

func isTimestamp(value gjson.Result) bool {
	_, err := time.Parse(time.RFC3339, value.Str)
	return err == nil && timestamp.MatchString(value.Str)
}
