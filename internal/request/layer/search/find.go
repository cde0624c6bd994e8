package search

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/fulltext"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// maxResultSize ends a result early, after the definition that has passed it.
const maxResultSize = 128 << 10

// query is the arguments of find_tools.
type query struct {
	text, upstream string
	limit          int
}

// readQuery reads the arguments of find_tools. If they cannot be used, mistake is what to tell the model.
func readQuery(m wire.Message) (q query, mistake string) {
	const form = ` Call it like this: {"query": "create invoice"}`
	arguments := gjson.Get(m.Params, "arguments")
	text, upstream, limit := arguments.Get("query"), arguments.Get("upstream"), arguments.Get("limit")
	q = query{text: strings.TrimSpace(text.Str), upstream: upstream.Str, limit: defaultLimit}
	if limit.Type != gjson.Null {
		q.limit = int(min(limit.Int(), maxLimit))
	}
	if q.text == "*" {
		q.text = ""
	}
	isText := func(value gjson.Result) bool { return value.Type == gjson.String || value.Type == gjson.Null }
	unknown := slices.DeleteFunc(arguments.Get("@keys").Array(), func(key gjson.Result) bool {
		return slices.Contains([]string{"query", "upstream", "limit"}, key.Str)
	})
	switch {
	case arguments.IsObject() && len(unknown) > 0:
		return q, fmt.Sprintf("%s takes query, limit and upstream, which is the name of a service. It does not take %.40q.", FindTools, unknown[0].Str) + form
	case !isText(text), q.text == "" && q.upstream == "":
		return q, FindTools + " needs a few keywords, as a string in query." + form
	case !isText(upstream):
		return q, "upstream must be the name of one service, or be left out." + form
	case q.limit < 1:
		return q, fmt.Sprintf("limit must be a number from 1 to %d, or be left out.", maxLimit) + form
	}
	return q, ""
}

func (l *Layer) find(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	q, mistake := readQuery(c.Message)
	if mistake != "" {
		return local.ToolError(w, c, mistake)
	}
	sources, err := l.sources(ctx, c)
	if err != nil {
		return err
	}
	services := func() string { return "The services are: " + joinNames(listing.Names(l.Registry, c.Client)) + "." }
	if q.upstream != "" {
		sources = slices.DeleteFunc(sources, func(s listing.Source) bool { return !strings.EqualFold(s.Upstream.Name, q.upstream) })
		if len(sources) == 0 {
			return local.ToolError(w, c, fmt.Sprintf("There is no service called %.80q. %s Leave out upstream to search all of them.", q.upstream, services()))
		}
	}
	var tools []string
	size, leftOut := 0, 0
	for tool := range l.matches(c.Client, sources, q.text) {
		if len(tools) < q.limit && size <= maxResultSize {
			tools, size = append(tools, tool.definitionFor(c.Client.Era)), size+len(tool.Raw)
			continue
		}
		if q.text != "" {
			break
		}
		leftOut++ // a model that browses would take the page for all that there is
	}
	if err := memory.Of(ctx).Take(ctx, memory.Cost(2*size)); err != nil {
		return call.NoMemory(c)
	}
	hint := ""
	if len(tools) == 0 {
		hint = `,"hint":` + wire.Quote("No tool matches. Try other words, or browse one service with an empty query and its name in upstream. "+services())
	} else if leftOut > 0 {
		hint = `,"hint":` + wire.Quote(fmt.Sprintf("This service has %d more. Raise limit, up to %d, or give keywords.", leftOut, maxLimit))
	}
	return local.ToolResult(w, c, `{"tools":[`+strings.Join(tools, ",")+`]`+hint+`}`)
}

// sources returns the catalogues that the client would list from.
func (l *Layer) sources(ctx context.Context, c call.Call) ([]listing.Source, error) {
	l.Feed.Refresh(ctx)
	l.AwaitFirstContacts(ctx, c.Client)
	sources, err := listing.Sources(ctx, l.Registry, c.Client, catalogue.Tools)
	if err != nil {
		return nil, err
	}
	sources = listing.InSession(ctx, l.Sessions, c, sources...)
	for _, s := range sources {
		if s.Shared != nil { // a client without a GET stream has not heard of the change, and its calls have to go by what it has found
			listing.NoteChangedTools(ctx, c.Client, s.Upstream.Name)
		}
	}
	return sources, nil
}

// match is a tool that has been found.
type match struct {
	catalogue.Entry
	upstream *registry.Upstream
}

// matches yields the tools that the client may call, the best first. A tool whose name is the whole query is the best.
func (l *Layer) matches(client call.Client, sources []listing.Source, text string) iter.Seq[match] {
	return func(yield func(match) bool) {
		all := make([]*catalogue.Qualified, len(sources))
		for i, s := range sources {
			all[i] = l.Toolset.Qualified(s)
		}
		seen := map[fulltext.Hit]bool{}
		for hit := range candidates(all, text) {
			at := fulltext.Hit{Index: hit.Index, Document: hit.Document}
			source, tool := sources[at.Index], all[at.Index].Entries[catalogue.Tools][at.Document]
			if seen[at] || !l.Toolset.Shows(client, source, tool.Name) {
				continue
			}
			seen[at] = true
			if !yield(match{tool, source.Upstream}) {
				return
			}
		}
	}
}

// candidates yields the tools whose name is the text, and then the matches of a full-text search, so it may yield a tool twice.
// For an empty text it yields every tool.
func candidates(all []*catalogue.Qualified, text string) iter.Seq[fulltext.Hit] {
	return func(yield func(fulltext.Hit) bool) {
		for i, q := range all {
			for position := range q.Named(text) {
				if !yield(fulltext.Hit{Index: i, Document: position}) {
					return
				}
			}
		}
		if text == "" {
			return
		}
		indexes := make([]*fulltext.Index, len(all))
		for i, q := range all {
			indexes[i] = q.SearchIndex()
		}
		fulltext.Search(indexes, text)(yield)
	}
}

// definitionFor returns the definition as a listing would have it, with a warning if a call is likely to fail.
func (m match) definitionFor(clients call.Era) string {
	definition := m.Raw
	if clients == call.Legacy {
		definition = era.LegacyTool(definition)
	}
	if status, _ := m.upstream.Status(); m.upstream.Reachable() && status.Record.Connection != state.Failed {
		return definition
	}
	warning := fmt.Sprintf("The service %q is down at the moment, so a call will probably wait or fail. The read-only tool %s says why.", m.upstream.Name, listing.StatusTool)
	return string(wire.Message{Raw: []byte(definition)}.Edit(wire.Set(wire.Path{"warning"}, wire.Quote(warning))).Raw)
}
