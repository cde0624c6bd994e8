package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/registry"
)

// Previews shows an operator what a client would see. It asks the same layers as that client would.
type Previews struct {
	Gateway   call.Gateway
	Registry  *registry.Registry
	Directory *caller.Directory
	Grants    *grant.Service
}

// PreviewQuery describes the client. Each field may be "".
type PreviewQuery struct {
	Set string
	// Search is a query for find_tools. Without one, the client lists.
	Search string
	// As is a caller's name, or group:NAME for someone in only that group. Without it, the client may use everything.
	As string
}

// Preview is what the client gets.
type Preview struct {
	Tools json.RawMessage `json:"tools"`
	// Bytes is the size of Tools.
	Bytes int `json:"bytes"`
}

// Tools returns the listing, or the result of the search.
func (p *Previews) Tools(ctx context.Context, q PreviewQuery) (preview Preview, err error) {
	client := call.Client{Route: call.Route{Set: q.Set, Search: q.Search != ""}, Era: call.Modern}
	if client.Caller, err = p.callerFor(ctx, q.As); err != nil {
		return preview, err
	}
	if q.Set != "" {
		if err := p.Registry.Sets.Sync(ctx); err != nil {
			return preview, err
		}
		set, err := p.Registry.Sets.Locate(ctx, q.Set)
		if err != nil {
			return preview, err
		}
		client.Set = set.ToolSet
	}
	meta := fmt.Sprintf(`"_meta":{%q:%q,%q:{}}`, mcp.MetaKeyProtocolVersion, wire.LatestModern, mcp.MetaKeyClientCapabilities)
	request, path := wire.NewRequest("1", wire.ListTools, "{"+meta+"}"), "result.tools"
	if q.Search != "" {
		params := `{"name":"find_tools","arguments":` + wire.Object("query", q.Search) + "," + meta + "}"
		request, path = wire.NewRequest("1", wire.CallTool, params), "result.structuredContent.tools"
	}
	body, err := wire.Decode(request.Raw)
	if err != nil {
		return preview, err
	}
	ctx, account := p.Gateway.Memory.Open(ctx, "preview")
	defer account.Close()
	err = p.Gateway.Preview.Serve(ctx, call.MessageWriter{OnAnswer: func(answer wire.Message) error {
		tools := answer.Get(path)
		preview = Preview{json.RawMessage(tools.Raw), len(tools.Raw)}
		if !tools.Exists() {
			return &config.FieldError{Field: "search", Message: "search needs a few keywords"}
		}
		return nil
	}}, call.Call{Message: body.Messages[0], Header: http.Header{}, Client: client})
	return preview, err
}

func (p *Previews) callerFor(ctx context.Context, name string) (*caller.Caller, error) {
	if name == "" {
		return &caller.Caller{Person: caller.Person{Name: "an operator"}, Rules: config.Everything()}, nil
	}
	if group, isGroup := strings.CutPrefix(name, "group:"); isGroup {
		if c := p.Directory.MemberOf(group); c != nil {
			return c, nil
		}
		return nil, NotFound(fmt.Sprintf("the config has no group called %.80q under sso or jwt", group))
	}
	if c := p.Directory.Configured(session.Caller(name)); c != nil {
		return c, nil
	}
	person, err := p.Grants.LastSeen(ctx, session.Caller(name))
	if errors.Is(err, grant.ErrEnded) {
		return nil, NotFound(fmt.Sprintf("there is no caller named %.300q; give a name under callers, ISSUER#SUBJECT of a person who has a client, or group:NAME", name))
	}
	return p.Directory.SignedIn(person), err
}
