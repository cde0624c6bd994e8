package mend

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// The TypeScript SDK 1.x compiles every output schema with ajv as it lists the tools, and fails the
// listing if one does not compile. This file finds the schemas that would not. Go's validators cannot
// tell: ajv has keywords of its own, skips the meta-schema, and uses JavaScript's regular expressions.

// shape says how a keyword holds subschemas.
type shape uint8

const (
	oneSchema shape = iota + 1
	schemaList
	schemaOrList
	schemaMap
)

var subschemas = map[string]shape{
	"additionalItems": oneSchema, "additionalProperties": oneSchema, "contains": oneSchema, "propertyNames": oneSchema,
	"not": oneSchema, "if": oneSchema, "then": oneSchema, "else": oneSchema, "unevaluatedItems": oneSchema, "unevaluatedProperties": oneSchema,
	"allOf": schemaList, "anyOf": schemaList, "oneOf": schemaList, "prefixItems": schemaList, "items": schemaOrList,
	"properties": schemaMap, "patternProperties": schemaMap, "dependencies": schemaMap, "dependentSchemas": schemaMap,
	"$defs": schemaMap, "definitions": schemaMap,
}

func isTypeName(value gjson.Result) bool {
	return slices.Contains([]string{"null", "boolean", "object", "array", "number", "integer", "string"}, value.Str)
}

// isValid reports whether ajv takes the value of a keyword that holds no subschema.
func isValid(keyword string, value, schema gjson.Result) bool {
	switch keyword {
	case "maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "multipleOf",
		"maxLength", "minLength", "maxItems", "minItems", "maxProperties", "minProperties":
		return isNumber(value)
	case "type":
		return isTypeName(value) || value.IsArray() && every(value, isTypeName)
	case "required":
		return value.IsArray() && every(value, isString)
	case "enum":
		return value.IsArray() && !isNothing(value)
	case "uniqueItems":
		return value.IsBool()
	case "format", "$ref", "$id":
		return isString(value)
	case "pattern":
		return isString(value) && isPattern(value.Str)
	case "nullable":
		types := lookUp(schema, "type").Array()
		allowsNull := slices.ContainsFunc(types, func(name gjson.Result) bool { return name.Str == "null" })
		contradicts := allowsNull && value.Type == gjson.False
		return value.IsBool() && len(types) > 0 && !contradicts
	case "formatMaximum", "formatMinimum", "formatExclusiveMaximum", "formatExclusiveMinimum":
		return isString(value) && slices.Contains([]string{"date", "time", "date-time"}, lookUp(schema, "format").Str)
	case "id", "$async":
		return false
	default:
		return true
	}
}

// maxRecursion bounds the chain of subschemas and references. A much longer one overflows ajv's stack.
const maxRecursion = 200

// compiler checks one output schema.
type compiler struct {
	root gjson.Result
	// anchors holds the subschemas that have a name, such as "#node".
	anchors map[string]gjson.Result
	// children holds the members or items of each value that a pointer has gone through, by its offset in the text.
	children map[int]map[string]gjson.Result
	// checked holds the offsets of the subschemas whose check has begun.
	checked map[int]bool
	depth   int
}

// compile refuses a schema that ajv would not compile.
func compile(at location, schema gjson.Result) {
	c := compiler{root: schema, anchors: map[string]gjson.Result{}, children: map[int]map[string]gjson.Result{}, checked: map[int]bool{}}
	c.findAnchors(at, schema)
	c.schema(at, schema)
}

var (
	anchorName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	fragmentID = regexp.MustCompile(`^#/?[\w$.-][\w$./-]*$`)
)

// findAnchors also looks below unknown keywords, as ajv does.
func (c *compiler) findAnchors(at location, schema gjson.Result) {
	members, _ := membersOf(schema)
	for _, m := range members {
		keyword, value := m.key.Str, m.value
		switch shape := subschemas[keyword]; {
		case isString(value):
			c.addAnchor(at, keyword, value.Str, schema)
		case keyword == "default" || keyword == "const" || shape == 0 && value.IsArray():
			continue
		case shape == schemaMap || value.IsArray():
			for _, subschema := range value.ForEach {
				if subschema.IsObject() {
					c.findAnchors(at, subschema)
				}
			}
		case value.IsObject():
			c.findAnchors(at, value)
		}
	}
}

func (c *compiler) addAnchor(at location, keyword, name string, schema gjson.Result) {
	var valid bool
	switch {
	case keyword == "$anchor" || keyword == "$dynamicAnchor":
		valid, name = anchorName.MatchString(name), "#"+name
	case keyword == "$id" && schema.Index != c.root.Index:
		valid = fragmentID.MatchString(name) // any other $id is shared with the tools of all upstreams, and may clash
	default:
		return
	}
	if _, repeated := c.anchors[name]; repeated || !valid {
		at.refuse("has a subschema whose " + keyword + " is repeated, or is not a plain name")
	}
	if schema.Index != c.root.Index { // ajv does not know the root's anchors
		c.anchors[name] = schema
	}
}

func (c *compiler) schema(at location, schema gjson.Result) {
	switch {
	case schema.IsBool(), c.checked[schema.Index]:
		return
	case !schema.IsObject():
		at.refuse("is not a schema")
		return
	case c.depth == maxRecursion:
		location{at.report, "outputSchema"}.refuse("has too long a chain of references")
		return
	}
	c.checked[schema.Index] = true
	c.depth++
	defer func() { c.depth-- }()
	members, _ := membersOf(schema)
	for _, m := range members {
		switch keyword := m.key.Str; {
		case subschemas[keyword] != 0:
			c.applicator(at.below(keyword), keyword, m.value)
		case !isValid(keyword, m.value, schema):
			at.below(keyword).refuse("has a value that clients cannot compile")
		case keyword == "$ref":
			c.reference(at.below(keyword), m.value.Str)
		}
	}
}

// applicator checks a keyword that holds subschemas.
func (c *compiler) applicator(at location, keyword string, value gjson.Result) {
	switch shape := subschemas[keyword]; {
	case shape == oneSchema, shape == schemaOrList && !value.IsArray():
		c.schema(at, value)
	case shape != schemaMap && value.IsArray():
		for _, item := range value.ForEach {
			c.schema(at, item)
		}
	case shape == schemaMap && value.IsObject():
		for name, member := range value.ForEach {
			if keyword == "patternProperties" && !isPattern(name.Str) {
				at.refuse("has a pattern that clients cannot compile")
			}
			listsNames := keyword == "dependencies" && member.IsArray() && every(member, isString)
			if !listsNames {
				c.schema(at.below(name.Str), member)
			}
		}
	default:
		at.refuse("has a value that clients cannot compile")
	}
}

// reference checks a $ref and its target. A chain of references alone has to end.
func (c *compiler) reference(at location, ref string) {
	target := c.resolve(ref)
	if !target.Exists() {
		at.refuse("points to nothing in the schema")
		return
	}
	for hops, next := 0, target; next.IsObject(); hops++ {
		onward := c.childrenOf(next)["$ref"]
		if !isString(onward) {
			break
		}
		if hops == maxRecursion {
			at.refuse("leads only to other references")
			return
		}
		next = c.resolve(onward.Str)
	}
	c.schema(at, target)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve returns what a reference within the schema points to. Clients fetch no other schema.
func (c *compiler) resolve(ref string) gjson.Result {
	base, fragment, _ := strings.Cut(ref, "#")
	id := strings.TrimSuffix(c.childrenOf(c.root)["$id"].Str, "#")
	switch {
	case ref == "", base != "" && base != id:
		return gjson.Result{}
	case fragment == "" || ref == "#/":
		return c.root
	case c.anchors["#"+fragment].Exists() || fragment[0] != '/':
		return c.anchors["#"+fragment]
	}
	target := c.root
	for part := range strings.SplitSeq(fragment[1:], "/") {
		name, err := url.PathUnescape(part)
		if err != nil || !utf8.ValidString(name) {
			return gjson.Result{}
		}
		target = c.childrenOf(target)[pointerEscapes.Replace(name)]
	}
	return target
}

func (c *compiler) childrenOf(value gjson.Result) map[string]gjson.Result {
	if value.Type != gjson.JSON {
		return nil
	}
	if known, ok := c.children[value.Index]; ok {
		return known
	}
	children := map[string]gjson.Result{}
	for key, child := range value.ForEach {
		if value.IsArray() {
			key.Str = strconv.Itoa(len(children))
		}
		children[key.Str] = child
	}
	c.children[value.Index] = children
	return children
}
