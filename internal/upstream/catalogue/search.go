package catalogue

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fulltext"
)

// maxSchemaDepth is how deeply nested a parameter may be, and still be searched.
const maxSchemaDepth = 3

// SearchIndex returns the index of the tools, by their positions in Entries. It is built when it is first needed.
func (q *Qualified) SearchIndex() *fulltext.Index {
	q.indexOnce.Do(func() {
		documents := make([]fulltext.Document, len(q.Entries[Tools]))
		for i, tool := range q.Entries[Tools] {
			documents[i] = q.documentOf(tool)
		}
		q.index = fulltext.NewIndex(documents)
	})
	return q.index
}

func (q *Qualified) documentOf(tool Entry) fulltext.Document {
	definition := gjson.Parse(tool.Raw)
	var parameters strings.Builder
	describeParameters(&parameters, definition.Get("inputSchema"), maxSchemaDepth)
	return fulltext.Document{
		Name:        strings.Join([]string{q.settings.Of(tool.Name).Name, tool.Name, cmp.Or(definition.Get("title").Str, definition.Get("annotations.title").Str)}, " "),
		Description: q.upstream + " " + definition.Get("description").Str,
		Details:     parameters.String(),
	}
}

// describeParameters writes the names, descriptions and choices of a schema's properties.
func describeParameters(to *strings.Builder, schema gjson.Result, depth int) {
	if depth == 0 {
		return
	}
	for name, property := range schema.Get("properties").ForEach {
		to.WriteString(name.Str + " " + property.Get("description").Str + " ")
		for _, choice := range property.Get("enum").ForEach {
			to.WriteString(choice.Str + " ")
		}
		describeParameters(to, property, depth-1)
		describeParameters(to, property.Get("items"), depth-1)
	}
}
