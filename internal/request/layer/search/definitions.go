package search

import (
	"fmt"
	"strings"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
)

// The three tools. No upstream's tool can have these names on /mcp, since they lack catalogue.Separator.
const (
	FindTools    = "find_tools"
	callReadTool = "call_read_tool"
	callTool     = "call_tool"
)

const (
	defaultLimit, maxLimit = 8, 50
	// maxNamesSize bounds the upstreams' names in each description, so that the listing stays under 4 KB.
	maxNamesSize = 400
)

// A model has nothing but these texts to go on. %s stands for the names of the upstreams.
const (
	findDescription = "Searches the tools of these services: %s. Their tools are not listed, so search here first, and before you conclude that something cannot be done. " +
		"Give a few keywords for one action and its object, such as \"create invoice\". Matching is by words, not by meaning: if nothing fits, try synonyms or fewer words. " +
		"Returns the best matches, each with the name and the inputSchema to use with " + callReadTool + " or " + callTool + "."
	readDescription = "Runs a read-only tool of these services: %s. Get its name and inputSchema from " + FindTools + " first. " +
		"Use this whenever the tool's annotations.readOnlyHint is true. It refuses any other tool."
	callDescription = "Runs any tool of these services: %s. Get its name and inputSchema from " + FindTools + " first. " +
		"The tool may change or delete data. For a tool whose annotations.readOnlyHint is true, use " + callReadTool + " instead."
)

const (
	findSchema = `{"type":"object","properties":{` +
		`"query":{"type":"string","description":"Keywords, or a tool's name. Leave it empty, and give upstream, to browse one service."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":50,"default":8,"description":"The most tools to return."},` +
		`"upstream":{"type":"string","description":"Searches only the service with this name."}},"required":["query"]}`
	callSchema = `{"type":"object","properties":{` +
		`"name":{"type":"string","description":"The tool's name, exactly as find_tools returned it."},` +
		`"arguments":{"type":"object","additionalProperties":true,"description":"The tool's own arguments, as an object that fits its inputSchema."}},"required":["name"]}`
)

// definitions returns the listing for a client that has the given upstreams.
func definitions(upstreams []string) []catalogue.Entry {
	names := joinNames(upstreams)
	define := func(name, title, description, schema, annotations string) catalogue.Entry {
		const format = `{"name":%q,"title":%q,"description":%s,"inputSchema":%s,"annotations":%s}`
		return catalogue.Entry{Name: name, Raw: fmt.Sprintf(format, name, title, wire.Quote(fmt.Sprintf(description, names)), schema, annotations)}
	}
	return []catalogue.Entry{
		define(FindTools, "Find tools", findDescription, findSchema, `{"readOnlyHint":true,"openWorldHint":false}`),
		define(callReadTool, "Call a read-only tool", readDescription, callSchema, `{"readOnlyHint":true}`),
		define(callTool, "Call a tool", callDescription, callSchema, `{"readOnlyHint":false,"destructiveHint":true}`),
	}
}

// joinNames joins as many names as fit into maxNamesSize.
func joinNames(names []string) string {
	if len(names) == 0 {
		return "none at the moment"
	}
	size := 0
	for i, name := range names {
		size += len(name) + len(", ")
		if size > maxNamesSize {
			return fmt.Sprintf("%s and %d more", strings.Join(names[:i], ", "), len(names)-i)
		}
	}
	return strings.Join(names, ", ")
}
