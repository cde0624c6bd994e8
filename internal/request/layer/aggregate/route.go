package aggregate

import (
	"context"
	"errors"
	"net/http"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream/catalogue"
)

// UpstreamOf returns the upstream that a message names, or "". A tool or prompt names it
// by its prefix, and an answer by the id of its question. The resolve layer asks, so that
// it can read that upstream's status along with the session.
func (l *Layer) UpstreamOf(ctx context.Context, c call.Call) (name string) {
	switch kind, qualified := listing.EntryOf(c.Message); {
	case c.Message.Kind == wire.Response:
		tag, _, _ := upstreamsession.ParseQuestionID(c.Message.ID)
		name = tag.Upstream
	case kind == catalogue.Tools || kind == catalogue.Prompts:
		name = l.Registry.UpstreamOf(qualified)
		if name != "" && l.Registry.Find(name) == nil { // the upstream may have just been added
			if err := l.Registry.Sync(ctx); err == nil {
				name = l.Registry.UpstreamOf(qualified)
			}
		}
	}
	if !c.Client.Route.Includes(name) {
		return ""
	}
	return name
}

// sendByName passes on a request about a tool or a prompt, whose upstream has been resolved already.
func (l *Layer) sendByName(ctx context.Context, w call.ResponseWriter, c call.Call, kind catalogue.Kind, name string) error {
	if c.Upstream.Upstream == nil {
		return local.Error(w, c, wire.CodeInvalidParams, "there is no %s called %.200q", kind.Noun(), name)
	}
	return l.send(ctx, w, c)
}

// sendByURI passes on a request about a resource. URIs have no prefix, because results and other resources refer to them.
func (l *Layer) sendByURI(ctx context.Context, w call.ResponseWriter, c call.Call, uri string) error {
	l.Feed.Refresh(ctx)
	sources, err := listing.Sources(ctx, l.Registry, c.Client, catalogue.Resources)
	if err != nil {
		return err
	}
	owner, match := listing.Owner(sources, uri)
	if match < catalogue.FitsTemplate { // a guess must not send a disabled upstream's URIs to another upstream
		unlisted, err := listing.Unlisted(ctx, l.Registry, c.Client, catalogue.Resources)
		if err != nil {
			return err
		}
		if other, otherMatch := listing.Owner(unlisted, uri); otherMatch > match {
			owner = other
		}
	}
	if owner.Upstream == nil {
		return local.ResourceNotFound(w, c, uri)
	}
	u, err := l.Registry.Locate(ctx, owner.Upstream.Name, nil)
	if err != nil {
		return err
	}
	return l.send(ctx, w, c.To(u))
}

// send passes a request on to the upstream that has been picked.
func (l *Layer) send(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	c = c.With(era.WithoutTasks(c.Message))
	if c.Client.Era == call.Modern {
		return l.Next.Serve(ctx, w, c)
	}
	ctx, stop := c.Client.Session.UntilCancelled(ctx, c.Message.ID)
	defer stop()
	err := l.Next.Serve(ctx, w, c)
	if answer, ok := call.RejectedWith(err); ok { // with the upstream's 404, the client would drop its session with all upstreams
		return local.Deliver(w, c, answer.WithID(c.Message.ID))
	}
	if errors.Is(err, session.ErrUnknown) {
		_ = l.Sessions.End(ctx, c) // the client is about to open another session. If this fails, the old one expires
	}
	return c.Reexplain(call.NotSent, err)
}

// Resume returns a handler that picks the upstream of a resumed request, which its Last-Event-ID names.
func (l *Layer) Resume(next call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		name := upstreamsession.PositionOf(c).Upstream
		if name == "" {
			return &call.Refusal{Status: http.StatusBadRequest, Message: "the Last-Event-ID header is not that of an event from /mcp"}
		}
		if !c.Client.Caller.AccessTo(name).Any() || !caller.AccessIn(c.Client.Set, name).Any() {
			return call.Denied(name, wire.Message{})
		}
		u, err := l.Registry.Locate(ctx, name, nil)
		if err != nil {
			return err
		}
		ctx, stop := c.Client.Session.UntilCancelled(ctx, c.Message.ID)
		defer stop()
		return next.Serve(ctx, w, c.To(u))
	})
}
