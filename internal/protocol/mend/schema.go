package mend

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"example.com/breakwater/internal/protocol/wire"
)

// inputSchema mends what clients check of an input schema: its root, and its x-mcp-header annotations.
func (m *Mender) inputSchema(at location, schema, tool gjson.Result) string {
	if !schema.Exists() {
		schema = gjson.Parse(at.replace(misnamedSchema(tool), "is missing"))
	}
	if schema.Type == gjson.True || isNothing(schema) && !schema.IsObject() {
		schema = gjson.Parse(at.replace("{}", "is not an object"))
	}
	if !schema.IsObject() {
		return at.refuse("is not an object")
	}
	text := objectSchema(at, schema)
	if !strings.Contains(text, headerKeyword) {
		return text
	}
	return (&headerCheck{modern: m.modern, used: map[string]bool{}}).schema(at, gjson.Parse(text), atRoot)
}

// misnamedSchema returns an input schema that has the name which a model's API gives it, or else a schema that allows anything.
func misnamedSchema(tool gjson.Result) string {
	for _, key := range []string{"input_schema", "parameters"} {
		if schema := lookUp(tool, key); schema.IsObject() {
			return schema.Raw
		}
	}
	return "{}"
}

// objectSchema is the rule for the root of a schema that has to describe an object.
var objectSchema = object(fields{"type": objectType}, fields{"$schema": anyString, "properties": properties, "required": requiredNames})

func objectType(at location, value gjson.Result) string {
	const object = `"object"`
	namesObject := func(name gjson.Result) bool { return strings.EqualFold(name.Str, "object") }
	switch {
	case value.Str == "object":
		return value.Raw
	case isNothing(value):
		return at.replace(object, "is missing")
	case slices.ContainsFunc(value.Array(), namesObject):
		return at.replace(object, "is not "+object)
	default:
		return at.refuse("is not " + object)
	}
}

func properties(at location, value gjson.Result) string {
	switch {
	case value.IsObject():
		return editMembers(at, value, func(name string, schema gjson.Result) string { return property(at, name, schema) })
	case isNothing(value):
		return at.replace(absent, "is not an object")
	default:
		return at.refuse("is not an object")
	}
}

func property(in location, name string, schema gjson.Result) string {
	const problem = "is not an object"
	switch {
	case schema.IsObject():
		return schema.Raw
	case schema.Type == gjson.True, isNothing(schema):
		return in.below(name).replace("{}", problem)
	case schema.Type == gjson.False:
		return in.below(name).replace(`{"not":{}}`, problem)
	case isTypeName(schema):
		return in.below(name).replace(wire.Object("type", schema.Str), problem)
	default:
		return in.below(name).refuse(problem)
	}
}

func requiredNames(at location, value gjson.Result) string {
	if value.IsBool() { // draft 3 says so of the object itself
		return at.replace(absent, "is not an array")
	}
	return list(func(at location, name gjson.Result) string {
		if isString(name) || isNothing(name) {
			return anyString(at, name)
		}
		return at.refuse("is not a string")
	})(at, value)
}

// outputSchema removes a schema that it cannot mend. The tool works without it, and clients merely cannot check its results.
func (m *Mender) outputSchema(at location, schema gjson.Result) string {
	if !schema.IsObject() {
		return at.replace(absent, "is not an object")
	}
	var found report
	root := objectSchema
	if m.modern && lookUp(schema, "type").Str != "object" {
		root = object(nil, fields{"$schema": anyString}) // only a modern client gets such a schema
	} else if !lookUp(schema, "type").Exists() && !lookUp(schema, "properties").Exists() {
		return at.replace(absent, "does not describe an object, so it is removed")
	}
	trial := location{&found, at.path}
	text := root(trial, schema)
	if found.refused == "" {
		text = object(nil, fields{"$id": m.schemaID(text)})(trial, gjson.Parse(text))
		compile(trial, gjson.Parse(text))
	}
	if found.refused != "" {
		at.report.mended = cmp.Or(at.report.mended, found.refused+", so the schema is removed")
		return absent
	}
	at.report.mended = cmp.Or(at.report.mended, found.mended)
	return text
}

// plainID matches the URIs and names without a fragment that every client can take as an $id.
var plainID = regexp.MustCompile(`^(urn:[a-z][a-z0-9-]{1,30}:[\w:.-]+|([a-z]+://[\w.-]+(:\d{1,4})?)?[\w./~@+-]+)#?$`)

// schemaID is the rule for the $id of an output schema.
func (m *Mender) schemaID(schema string) rule {
	return func(at location, id gjson.Result) string {
		if !plainID.MatchString(id.Str) {
			return at.replace(absent, "is not a plain URI")
		}
		if !m.schemaIDs.claim(id.Str, schema) {
			return at.replace(absent, "is also that of another tool's schema")
		}
		return id.Raw
	}
}

const headerKeyword = "x-mcp-header"

// reach says how a subschema is reached from the root. Only an argument can be sent as a header.
type reach uint8

const (
	atRoot reach = iota
	// atArgument is a schema that is reached through properties alone.
	atArgument
	elsewhere
)

// headerCheck finds the x-mcp-header annotations for which modern clients drop a tool.
type headerCheck struct {
	modern bool
	used   map[string]bool
}

func (h *headerCheck) schema(at location, schema gjson.Result, where reach) string {
	if !schema.IsObject() || !strings.Contains(schema.Raw, headerKeyword) {
		return schema.Raw
	}
	return editMembers(at, schema, func(keyword string, value gjson.Result) string {
		at, below := at.below(keyword), elsewhere
		if keyword == "properties" && where != elsewhere {
			below = atArgument
		}
		subschema := func(at location, schema gjson.Result) string { return h.schema(at, schema, below) }
		switch shape := subschemas[keyword]; {
		case keyword == headerKeyword:
			return h.annotation(at, value, lookUp(schema, "type").Str, where)
		case shape == 0:
			return value.Raw
		case value.IsArray():
			return list(subschema)(at, value)
		case shape == schemaMap && value.IsObject():
			return editMembers(at, value, func(name string, schema gjson.Result) string { return subschema(at.below(name), schema) })
		default:
			return subschema(at, value)
		}
	})
}

// annotation removes a bad annotation if the upstream is legacy, and so reads no such header. A modern one may insist on the header.
func (h *headerCheck) annotation(at location, name gjson.Result, argumentType string, where reach) string {
	var problem string
	switch header := strings.ToLower(name.Str); {
	case where != atArgument:
		problem = "is not on an argument that is reached through properties alone"
	case !httpguts.ValidHeaderFieldName(name.Str):
		problem = "is not a header's name"
	case !slices.Contains([]string{"string", "integer", "boolean"}, argumentType):
		problem = "is not on a string, an integer or a boolean"
	case h.used[header]:
		problem = "names a header a second time"
	default:
		h.used[header] = true
		return name.Raw
	}
	if h.modern {
		return at.refuse(problem)
	}
	return at.replace(absent, problem)
}
