// Package notify serves the streams on which clients wait for notifications: a legacy client's
// GET stream, and a modern client's subscriptions/listen where no modern upstream serves it. Each
// carries the GET streams of upstream sessions, and list_changed when a catalogue has changed.
package notify

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream/registry"
)

// Streams serves the notification streams of one instance.
type Streams struct {
	Registry *registry.Registry
	Sessions *upstreamsession.Manager
	Answers  upstreamsession.Answers
	Feed     *changefeed.Feed
	Toolset  listing.Toolset
	Drain    *platform.Drain
	// Descriptors is nil for no limit.
	Descriptors *descriptors.Pool
	// Refused is told of each GET stream that is turned away for lack of descriptors.
	Refused func(upstream string, limit call.Limit)

	digests listing.Cache[listing.View, sharedDigests]
}

// recheckInterval is how often a stream reads its session. That counts as use, so it has to be well within the session's lifetime.
func recheckInterval(sessionTTL time.Duration) time.Duration {
	if sessionTTL == 0 {
		return call.RecheckEvery
	}
	return min(call.RecheckEvery, max(sessionTTL/3, fleet.CacheTTL))
}

// Passthrough serves the GET stream of a session on /mcp/{name}.
func (s *Streams) Passthrough(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	ctx, cancel := s.Drain.Until(ctx)
	defer cancel(nil)
	own := c.Client.Session
	changes := s.newNotifier(ctx, c, era.Lists(), func(m wire.Message) error { return call.Send(w, m) })
	defer s.Feed.Subscribe(upstreamsession.Topic(c), func(woken bool) {
		_ = changes.announce(ctx) // if the client is gone, the relay notices too
		if woken {
			_ = own.Reload(ctx) // the relay notices if the upstream session has been replaced
		}
	})()

	r := &relay{streams: s, w: w, call: c, at: upstreamsession.PositionOf(c), begun: c.Upstream.PinTools}
	r.attach = func(ctx context.Context, c call.Call) call.Call {
		reads := s.Registry.Reads()
		c.Client.Session = s.Sessions.Find(c, own.ID(), reads) // it is another Session if the upstream's URL has changed
		reads.Send(ctx)
		return s.Sessions.Attach(ctx, c)
	}
	err := r.run(ctx)
	changes.announceNewRules(err)
	if call.ShouldReconnect(err) {
		upstreamsession.OfferResume(w, c, r.at)
		return nil
	}
	return err
}

// Aggregate serves the GET stream of a session on /mcp.
func (s *Streams) Aggregate(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	ctx, cancel := s.Drain.Until(ctx)
	s.Feed.Refresh(ctx)
	a := &aggregateStream{streams: s, w: w, call: c, relaying: map[string]bool{}}
	a.changes = s.newNotifier(ctx, c, era.Lists(), func(m wire.Message) error { return call.Send(w, m) })
	defer a.relays.Wait()
	defer cancel(nil)

	update := func(readSession bool) {
		if err := a.update(ctx, readSession); err != nil {
			cancel(err)
		}
	}
	defer s.Feed.Subscribe(upstreamsession.Topic(c), func(woken bool) {
		update(woken)
		if woken {
			a.reloadUpstreamSessions(ctx)
		}
	})()
	defer clock.Every(recheckInterval(s.Registry.File().SessionTTL()), func() { update(true) })()
	upstreamsession.NoteStream(ctx, c.Client.Session, session.Listening())
	update(true)
	w.BeginStream()

	<-ctx.Done()
	a.changes.announceNewRules(context.Cause(ctx))
	if cause := context.Cause(ctx); !call.ShouldReconnect(cause) {
		return cause
	}
	upstreamsession.OfferResume(w, c, upstreamsession.Position{Tag: upstreamsession.Tag{Generation: "all"}})
	return nil
}

// aggregateStream relays the GET stream of each upstream that a session on /mcp has used.
type aggregateStream struct {
	streams *Streams
	w       call.ResponseWriter
	call    call.Call
	changes *notifier

	mu       sync.Mutex
	relaying map[string]bool
	relays   sync.WaitGroup
}

// reloadUpstreamSessions has each relay notice at once if its upstream session has been replaced. A call may be waiting for the new one's stream.
func (a *aggregateStream) reloadUpstreamSessions(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name := range a.relaying {
		if u := a.streams.Registry.Find(name); u != nil {
			_ = a.streams.Sessions.Attach(ctx, a.call.To(u)).Upstream.Session.Reload(ctx) // if this fails, the relay's own recheck has to do
		}
	}
}

// update announces changed catalogues. With readSession, it also starts a relay for each newly used upstream.
func (a *aggregateStream) update(ctx context.Context, readSession bool) error {
	s, own := a.streams, a.call.Client.Session
	if err := a.call.Recheck(ctx, s.Registry); err != nil {
		return err
	}
	if err := a.changes.announce(ctx); err != nil || !readSession {
		return err
	}
	if err := own.Reload(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range own.Record().Notes.Upstreams() {
		u := s.Registry.Find(name)
		if u == nil || !a.changes.mayUse(name) {
			continue
		}
		if a.relaying[name] {
			s.Sessions.Attach(ctx, a.call.To(u)) // this passes on a new log level
			continue
		}
		a.relaying[name] = true
		w, stopWatching := a.watchSessionTools(ctx, name)
		r := &relay{streams: s, w: w, call: a.call.To(u), attach: s.Sessions.Attach, begun: true}
		a.relays.Go(func() {
			r.keepRunning(ctx)
			stopWatching()
			a.mu.Lock()
			defer a.mu.Unlock()
			delete(a.relaying, name)
		})
	}
	return nil
}
