// Package passthrough is the layer that serves /mcp/{name}, where one upstream appears as it is. During an
// outage it answers handshakes and listings from the catalogue, so that a client that starts then still connects.
package passthrough

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// Layer serves /mcp/{name}.
type Layer struct {
	Next call.Handler
	// Subscribe serves subscriptions/listen for an upstream whose tools are pinned.
	Subscribe call.Handler
	Toolset   listing.Toolset
	Registry  *registry.Registry
	Sessions  *upstreamsession.Manager
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	m, modern := c.Message, c.Client.Era == call.Modern
	// A session that was opened from the catalogue has no upstream session until a call needs one.
	unopened := c.Client.Session != nil && c.Client.Session.Record().Upstream.Unopened()
	isHandshake := c.OpensSession() || m.Method == wire.Discover && modern

	switch {
	case unopened && m.Kind == wire.Notification && m.Method.IsNotification() && m.Method != wire.Cancelled:
		return nil // the upstream has no session yet, and will get a whole handshake when one is opened
	case m.Kind != wire.Request:
		return l.Next.Serve(ctx, w, c)
	case m.Method == wire.Listen && c.Client.Platform.Function:
		return local.NoIdleStream(c)
	case m.Method == wire.Listen && modern && c.Upstream.PinTools:
		return l.Subscribe.Serve(ctx, w, c)
	case m.Method == wire.Listen && modern:
		defer l.announceFilterChanges(w, c)()
		return l.Next.Serve(ctx, w, c)
	case m.Method == wire.ListTools && c.Upstream.PinTools:
		return l.listPinned(ctx, w, c)
	case m.Method == wire.Ping && (unopened || !modern && c.Upstream.Pool.Restarting()): // a client ends its session if a ping is late
		return local.Result(w, c, "{}")
	case m.Method == wire.SetLevel && unopened:
		return local.SetLevel(ctx, w, c, l.Sessions)
	case isHandshake, listing.IsFirstPage(m):
		return l.withFallback(ctx, w, c)
	case m.Method.IsHandshake():
		return l.Next.Serve(ctx, newHandshakeWriter(ctx, w, c), c)
	default:
		return l.Next.Serve(ctx, w, c)
	}
}

// announceFilterChanges sends list_changed when include_tools, exclude_tools or tool_settings has
// changed. It is for a subscription that a modern upstream serves, which knows nothing of that.
func (l *Layer) announceFilterChanges(w call.ResponseWriter, c call.Call) (stop func()) {
	if c.Upstream.Version().Legacy() || !slices.Contains(era.FilterOf(c.Message).Lists, string(catalogue.Tools)) {
		return func() {}
	}
	announced := c.Upstream.Upstream
	return clock.Every(call.RecheckEvery, func() {
		if u := l.Registry.Find(c.Upstream.Name); u != nil && (!u.Tools.Equal(announced.Tools) || !reflect.DeepEqual(u.ToolSettings, announced.ToolSettings)) {
			announced = u
			changed := era.Subscribed(wire.NewNotification("notifications/tools/list_changed", ""), c.Message.ID)
			_ = call.Send(w, changed) // if the client is gone, the subscription ends
		}
	})
}

// listPinned lists the approved tools. It never asks the upstream, which could show clients another text than it shows the checks.
func (l *Layer) listPinned(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	_, _ = l.Registry.Statuses(ctx, c.Upstream.Upstream) // the client may just have been told of a change by another instance
	if err := c.Explain(c.Upstream.Blocked()); err != nil && !isOutage(err) {
		return err
	}
	return l.fromCatalogue(ctx, w, c)
}

var errSlow = &platform.Cutoff{When: "within probe_timeout, so its catalogue stood in"}

// withFallback asks the upstream, and answers from the catalogue if the upstream fails or is silent for probe_timeout.
func (l *Layer) withFallback(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	live := w
	if c.Message.Method.IsHandshake() {
		live = newHandshakeWriter(ctx, w, c)
	}
	status := c.Upstream.Stored()
	if status.Catalogue.Revision == "" {
		return l.Next.Serve(ctx, live, c)
	}
	if (status.Circuit.Doubted || c.Upstream.Pool.Restarting()) && c.Upstream.Blocked() == nil { // the upstream is not expected to answer
		return l.fromCatalogue(ctx, w, c)
	}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if limit := c.Upstream.ProbeTimeout; limit > 0 {
		timer := time.AfterFunc(limit, func() { cancel(errSlow) })
		defer timer.Stop()
		live = timerWriter{live, timer}
	}
	if err := l.Next.Serve(limited, live, c); !isOutage(err) || ctx.Err() != nil {
		return err
	}
	return l.fromCatalogue(ctx, w, c)
}

// isOutage reports whether the catalogue can make up for an error.
func isOutage(err error) bool {
	failure, ok := errors.AsType[*call.Failure](err)
	if !ok {
		return false
	}
	// A caller who has yet to connect is told so by its first call. Most clients would not show the error of a handshake.
	cannotAsk := failure.Reason.IsOutage() || failure.Reason == reason.NeedsSignIn
	return cannotAsk && failure.Progress < call.Relayed && !errors.Is(failure.Err, session.ErrCancelled)
}

func (l *Layer) fromCatalogue(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if err := local.Check(c); err != nil {
		return err
	}
	approved, err := c.Upstream.ApprovedCatalogue(ctx)
	if err != nil {
		return err
	}
	if kind := catalogue.KindListedBy(c.Message.Method); kind != "" {
		return local.List(w, c, kind, l.Toolset.List(c.Client, listing.Source{Upstream: c.Upstream.Upstream, Catalogue: approved}, kind))
	}
	status, _ := c.Upstream.Status()
	if err := local.RejectDiscover(c, status.CheckSession); err != nil {
		return err
	}
	return local.Handshake(ctx, newHandshakeWriter(ctx, w, c), c, l.Sessions, approved.Handshake, upstream.Session{})
}

// handshakeWriter removes from the upstream's handshake the capabilities that would not work for this client.
// If the upstream is pinned, it puts the approved instructions in place of whatever the upstream has told this client.
type handshakeWriter struct {
	call.ResponseWriter
	call                 call.Call
	approvedInstructions func() string
}

func newHandshakeWriter(ctx context.Context, w call.ResponseWriter, c call.Call) handshakeWriter {
	return handshakeWriter{w, c, func() string {
		approved, err := c.Upstream.ApprovedCatalogue(ctx)
		if err != nil {
			return "" // the client can work without them
		}
		return approved.Instructions()
	}}
}

func (handshakeWriter) Rewrites([]byte) bool { return true }

func (w handshakeWriter) Answer(event sse.Event, streamed bool) error {
	answer := local.LimitCapabilities(w.call, wire.Inspect(event.Data))
	if result := answer.Get("result"); w.call.Upstream.PinTools && result.IsObject() {
		answer = answer.With("result", catalogue.WithInstructions(result.Raw, w.approvedInstructions()))
	}
	event.Data = answer.Raw
	return w.ResponseWriter.Answer(event, streamed)
}

// timerWriter stops a timer as soon as the upstream has sent anything.
type timerWriter struct {
	call.ResponseWriter
	timer *time.Timer
}

func (w timerWriter) Send(event sse.Event) error {
	w.timer.Stop()
	return w.ResponseWriter.Send(event)
}

func (w timerWriter) Answer(event sse.Event, streamed bool) error {
	w.timer.Stop()
	return w.ResponseWriter.Answer(event, streamed)
}
