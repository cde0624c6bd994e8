package catalogue

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/glob"
	"example.com/breakwater/internal/protocol/wire"
)

// WithSetting returns a tool's definition with the operator's description and read-only mark.
func WithSetting(definition string, s config.ToolSetting) string {
	var edits []wire.Edit
	if s.Description != "" {
		edits = append(edits, wire.Set(wire.Path{"description"}, wire.Quote(s.Description)))
	}
	if s.ReadOnly != nil {
		edits = append(edits, wire.Set(wire.Path{"annotations", "readOnlyHint"}, strconv.FormatBool(*s.ReadOnly)))
	}
	if edits == nil {
		return definition
	}
	return string(wire.Message{Raw: []byte(definition)}.Edit(edits...).Raw)
}

// ReadOnly reports whether a tool changes nothing, as the operator says, or else the upstream.
// If several entries have the tool's name, all of them must say so. c may be nil.
func (c *Catalogue) ReadOnly(tool string, settings *config.ToolSettings) bool {
	if mark := settings.Of(tool).ReadOnly; mark != nil {
		return *mark
	}
	return c != nil && c.index().readOnly[tool]
}

func readOnlyHints(list string) map[string]bool {
	hints := map[string]bool{}
	for _, entry := range gjson.Parse(list).ForEach {
		name, readOnly := entry.Get("name").Str, entry.Get("annotations.readOnlyHint").Type == gjson.True
		if earlier, repeated := hints[name]; repeated {
			readOnly = readOnly && earlier
		}
		hints[name] = readOnly
	}
	return hints
}

// HasTool reports whether a glob matches the name of any tool.
func (c *Catalogue) HasTool(pattern string) bool {
	return c.Find(Tools, pattern) != "" || slices.ContainsFunc(c.Entries(Tools), func(e Entry) bool { return glob.Match(pattern, e.Name) })
}
