package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream/catalogue"
)

func isWrapped(m wire.Message) bool {
	return m.Method == wire.CallTool && (m.Name == callTool || m.Name == callReadTool)
}

func innerName(m wire.Message) string { return gjson.Get(m.Params, "arguments.name").Str }

// NameInner returns a handler that reports a wrapped call under its inner tool, even if next refuses it before it is unwrapped.
func NameInner(next call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		if c.Report != nil && c.Client.Route.Aggregated() && isWrapped(c.Message) {
			c.Report.Tool = cmp.Or(innerName(c.Message), c.Message.Name)
		}
		return next.Serve(ctx, w, c)
	})
}

// UpstreamOf wraps a function that finds a message's upstream. For a wrapped call the result finds the
// upstream of the inner tool, so that the call costs no more round trips than a direct one.
func UpstreamOf(direct func(context.Context, call.Call) string) func(context.Context, call.Call) string {
	return func(ctx context.Context, c call.Call) string {
		if !isWrapped(c.Message) {
			return direct(ctx, c)
		}
		if name := direct(ctx, c.With(c.Message.WithName(innerName(c.Message)))); c.Client.Caller.AccessTo(name).Any() {
			return name
		}
		return "" // unwrap refuses it, under the inner name
	}
}

// wrapped is the arguments of call_tool or call_read_tool.
type wrapped struct {
	name, arguments gjson.Result
	// misplaced are the other members, which belong inside arguments.
	misplaced []string
}

func readWrapped(m wire.Message) (inner wrapped) {
	outer := gjson.Get(m.Params, "arguments")
	if !outer.IsObject() {
		return inner
	}
	for key, value := range outer.ForEach {
		switch {
		case key.Str == "name" && !inner.name.Exists():
			inner.name = value
		case key.Str == "arguments" && !inner.arguments.Exists():
			inner.arguments = value
		case len(inner.misplaced) < maxNamedArguments:
			inner.misplaced = append(inner.misplaced, fmt.Sprintf("%.40q", key.Str))
		}
	}
	return inner
}

// unwrap passes on the call that call_tool or call_read_tool holds.
func (l *Layer) unwrap(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	inner := readWrapped(c.Message)
	if inner.name.Str == "" {
		return local.ToolError(w, c, "Nothing has run: name must be the name of a tool, as a string. "+exampleCall(c.Message.Name, listing.Tool{}))
	}
	if inner.name.Str == FindTools {
		return local.ToolError(w, c, "Nothing has run: call "+FindTools+" directly, and not through "+c.Message.Name+".")
	}
	named := c.With(c.Message.WithName(inner.name.Str))
	if c.Upstream.Upstream == nil && inner.name.Str != listing.StatusTool {
		return l.refuseUnknown(ctx, w, c, named)
	}
	tool := listing.Tool{Name: listing.StatusTool, ReadOnly: true}
	if c.Upstream.Upstream != nil {
		var err error
		if tool, err = l.Toolset.Describe(ctx, named); errors.Is(err, listing.ErrNoSuchTool) {
			return l.refuseUnknown(ctx, w, c, named)
		} else if err != nil {
			return withAdvice(err)
		}
	}
	if mistake := inner.mistakeFor(tool); mistake != "" {
		return local.ToolError(w, c, "Nothing has run: "+mistake+" "+exampleCall(c.Message.Name, tool))
	}
	if c.Message.Name == callReadTool && !tool.ReadOnly {
		return local.ToolError(w, c, fmt.Sprintf("Nothing has run: %.200q is not marked read-only, so %s refuses it. Use %s, with the same name and arguments.", tool.Name, callReadTool, callTool))
	}
	if err := memory.Of(ctx).Take(ctx, memory.CostOfOneCopy(len(c.Message.Raw))); err != nil {
		return call.NoMemory(c)
	}
	return l.Next.Serve(ctx, w, innerCall(named, inner, tool))
}

// innerCall returns the call of the inner tool. It keeps all else that the request has, such as its id, its progress token and its answers to questions.
func innerCall(named call.Call, inner wrapped, tool listing.Tool) call.Call {
	arguments := "{}"
	if inner.arguments.IsObject() {
		arguments = inner.arguments.Raw
	}
	c := named.With(named.Message.Edit(wire.Set(wire.Path{"params", "arguments"}, arguments)))
	if c.Client.Era == call.Modern { // the client has not seen the inner tool in a listing, and so has not made its Mcp-Param headers
		generated := era.Headers(nil, c.Message, tool.Definition)
		generated.Del(mcp.HeaderProtocolVersion)
		c.Header = maps.Clone(c.Header)
		maps.Copy(c.Header, generated)
	}
	return c
}

// withAdvice adds the next step to the refusal of a name that the client may not use. A model may only have guessed it.
func withAdvice(err error) error {
	if failure, ok := errors.AsType[*call.Failure](err); ok && failure.Reason == reason.Denied {
		failure.Message += " " + FindTools + " returns the tools that can be called."
	}
	return err
}

// refuseUnknown answers a call whose name is no tool's, and suggests those with similar names.
func (l *Layer) refuseUnknown(ctx context.Context, w call.ResponseWriter, c, named call.Call) error {
	const mostSuggested = 3
	name := named.Message.Name
	if upstream := l.Registry.UpstreamOf(name); upstream != "" && !c.Client.Caller.AccessTo(upstream).Any() {
		return withAdvice(call.Denied(upstream, named.Message))
	}
	sources, _ := l.sources(ctx, c) // if this fails, the answer has no suggestions
	var similar []string
	for tool := range l.matches(c.Client, slices.DeleteFunc(sources, func(s listing.Source) bool { return s.Catalogue == nil }), name) {
		similar = append(similar, gjson.Get(tool.Raw, "name").Raw)
		if len(similar) == mostSuggested {
			break
		}
	}
	text := fmt.Sprintf("Nothing has run: there is no tool called %.200q.", name)
	if similar != nil {
		text += " Did you mean " + strings.Join(similar, " or ") + "?"
	}
	return local.ToolError(w, c, text+" Names have the form SERVICE"+catalogue.Separator+"TOOL, and "+FindTools+" returns them. "+exampleCall(callTool, listing.Tool{}))
}
