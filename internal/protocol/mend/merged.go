package mend

import (
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// SchemaIDs holds the first output schema that has had each $id in a listing. A client keeps
// one schema for each $id, and checks the results of every tool with that $id against it.
type SchemaIDs map[string]string

// claim reports whether a schema may have the $id.
func (s SchemaIDs) claim(id, schema string) bool {
	id = strings.TrimSuffix(id, "#")
	if s[id] == "" {
		s[id] = schema
	}
	return s[id] == schema
}

// Merge is for a listing of several upstreams' mended tools. It returns a tool without its output schema if an earlier tool has taken the $id.
func (s SchemaIDs) Merge(tool string) string {
	if !strings.Contains(tool, `"$id"`) {
		return tool
	}
	schema := gjson.Get(tool, "outputSchema")
	if id := lookUp(schema, "$id").Str; id != "" && !s.claim(id, schema.Raw) {
		tool, _ = sjson.Delete(tool, "outputSchema") // the path is a constant
	}
	return tool
}
