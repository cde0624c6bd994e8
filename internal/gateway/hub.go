package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// /mcp is all upstreams as one server. It answers what it can by itself, and
// hands the rest to its owner's route under the owner's own names.

// hubGreeting offers all that any upstream may, since those come and go in the life of a session.
const hubGreeting = `{"capabilities":{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},` +
	`"completions":{},"logging":{}},"serverInfo":{"name":"breakwater","version":"1"}}`

func (g *Gateway) postToAll(ctx context.Context, req Request, m wire.Message, reply Reply) error {
	r := g.newRoute(req, m)
	kind, name := subjectOnHub(m)
	if r.Upstream = r.ownerOf(ctx, m, kind, name); r.Upstream != "" && !r.Caller.AccessTo(r.Upstream).Any() {
		return r.denied(m)
	}
	if err := r.locate(ctx, m); err != nil {
		return err
	}
	if err := cmp.Or(r.check(ctx, m), r.checkAsServer(m)); err != nil {
		return err
	}
	switch {
	case m.Kind == wire.Notification:
		r.hear(ctx, m)
		return nil
	case m.Kind == wire.Response && (r.target == nil || r.modern):
		return errAnswersNothing
	case m.Kind == wire.Response:
		return r.to(ctx, r.target).carry(ctx, m, reply)
	case m.Method == wire.CallTool && name == statusTool:
		return r.reportStatus(ctx, m, reply)
	case kind == catalogue.Resources:
		return r.toResource(ctx, m, name, reply)
	case kind != "":
		return r.toNamed(ctx, m, kind, name, reply)
	default:
		return r.serveHub(ctx, m, reply)
	}
}

// subjectOnHub returns what a request is about, if that is some upstream's.
func subjectOnHub(m wire.Message) (kind catalogue.Kind, name string) {
	switch m.Method {
	case wire.CallTool:
		return catalogue.Tools, m.Name
	case wire.GetPrompt:
		return catalogue.Prompts, m.Name
	case wire.ReadResource, wire.Subscribe, wire.Unsubscribe:
		return catalogue.Resources, m.Name
	case wire.Complete:
		if m.Param("ref.type") == "ref/resource" {
			return catalogue.Resources, m.Param("ref.uri")
		}
		return catalogue.Prompts, m.Param("ref.name")
	default:
		return "", ""
	}
}

// ownerOf returns the upstream that a message itself names, or "".
func (r route) ownerOf(ctx context.Context, m wire.Message, kind catalogue.Kind, name string) (owner string) {
	upstreams := r.gateway.Registry
	switch {
	case m.Kind == wire.Response:
		tag, _, _ := parseQuestionID(m.ID)
		owner, _ = untag(tag)
	case kind == catalogue.Tools || kind == catalogue.Prompts:
		if owner = upstreams.UpstreamOf(name); owner != "" && upstreams.Find(owner) == nil && upstreams.Sync(ctx) == nil {
			owner = upstreams.UpstreamOf(name)
		}
	}
	if !r.includes(owner) {
		return ""
	}
	return owner
}

func (r route) includes(upstream string) bool {
	return r.Only == nil || slices.Contains(r.Only, upstream)
}

// serveHub answers a request that is about no one upstream.
func (r route) serveHub(ctx context.Context, m wire.Message, reply Reply) error {
	switch kind := catalogue.KindListedBy(m.Method); {
	case kind != "":
		return r.listAll(ctx, m, kind, reply)
	case m.Method == wire.Initialize, m.Method == wire.Discover && r.modern:
		if err := r.checkOnly(ctx); err != nil {
			return err
		}
		return r.greet(ctx, reply, m, hubGreeting, session.Opening{Upstream: session.All, TTL: r.gateway.Registry.File().SessionTTL()})
	case m.Method == wire.Ping:
		return r.succeed(reply, m, "{}")
	case m.Method == wire.SetLevel:
		return r.setLevel(ctx, m, reply)
	case m.Method == wire.Listen && r.Platform.Function:
		return refuseIdleStream(m)
	case m.Method == wire.Listen && r.modern:
		return r.listen(ctx, m, reply)
	default:
		message := fmt.Sprintf("/mcp has no method %.80q; an upstream's own extensions are at /mcp/NAME", m.Method)
		return r.refuse(reply, m, &wire.Error{Code: wire.CodeMethodNotFound, Message: message})
	}
}

// checkOnly keeps a mistyped name from leaving a client without tools and without a word.
func (r route) checkOnly(ctx context.Context) error {
	for _, name := range r.Only {
		if !r.Caller.AccessTo(name).Any() {
			return &Refusal{http.StatusForbidden, fmt.Sprintf("this caller may not use upstream %.80q", name)}
		}
		if _, err := r.gateway.Registry.Locate(ctx, name, nil); err != nil {
			return err
		}
	}
	return nil
}

// hear takes a client's notification. Whoever is serving a request finds its cancellation in the session.
func (r route) hear(ctx context.Context, m wire.Message) {
	switch {
	case r.modern:
	case m.CancelledID() != "":
		r.session.Note(ctx, session.Cancelled(m.CancelledID(), r.gateway.Now()))
	case m.Method == wire.RootsChanged:
		r.eachSide(ctx, func(side route) {
			side.mention(ctx, func(ctx context.Context, at upstream.Session) {
				_, _ = side.target.Client().Post(ctx, upstream.Request{Message: m, Session: at})
			})
		})
	}
}

// toNamed hands on a request about a tool or a prompt. A name that the catalogue lacks may just be new.
func (r route) toNamed(ctx context.Context, m wire.Message, kind catalogue.Kind, qualified string, reply Reply) error {
	if r.target == nil {
		return r.refuse(reply, m, invalidParams("there is no %s called %.200q", strings.TrimSuffix(string(kind), "s"), qualified))
	}
	name := r.ownName(ctx, kind, qualified)
	if name == "" {
		_, _ = r.gateway.Registry.Statuses(ctx, r.target) // the client may have had the name from an instance that is ahead
		_, plain, _ := strings.Cut(qualified, catalogue.Separator)
		name = cmp.Or(r.ownName(ctx, kind, qualified), plain)
	}
	if m.Method == wire.Complete {
		return r.handOn(ctx, r.target, m.With("params.ref.name", wire.Quote(name)), reply)
	}
	if r.modern {
		encoded, _ := mcp.EncodeHeaderValue(name)
		r.Header = maps.Clone(r.Header)
		r.Header.Set(mcp.HeaderName, encoded)
	}
	return r.handOn(ctx, r.target, m.WithName(name), reply)
}

func (r route) ownName(ctx context.Context, kind catalogue.Kind, qualified string) string {
	offered, err := r.target.ApprovedCatalogue(ctx)
	if err != nil {
		return ""
	}
	return offered.Qualified(r.target.Name, r.gateway.Registry.File().NameLimit()).Names[kind][qualified]
}

// handOn sends a request, under the upstream's own names, along that upstream's route.
func (r route) handOn(ctx context.Context, t *registry.Upstream, m wire.Message, reply Reply) error {
	r.Upstream, r.watched.upstream, r.watched.name = t.Name, t.Name, m.Name
	if !r.Caller.AccessTo(t.Name).Allows(m) {
		return r.denied(m)
	}
	r, m = r.to(ctx, t), era.WithoutTasks(m)
	if r.modern {
		return r.carry(ctx, m, reply)
	}
	ctx, stop := r.untilWithdrawn(ctx, m)
	defer stop()
	err := r.carry(ctx, m, reply)
	if refusal, ok := answerIn(err); ok { // with its 404, the client would give up on every upstream
		return r.deliver(reply, refusal.WithID(m.ID))
	}
	if errors.Is(err, session.ErrUnknown) {
		_ = r.parent.End(ctx) // its client is about to open another
	}
	return r.blame(m, err, false)
}
