package notify

import (
	"context"
	"sync"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
)

// Aggregate serves the GET stream of a session on /mcp.
func (s *Streams) Aggregate(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	ctx, cancel := s.Drain.Until(ctx)
	s.Feed.Refresh(ctx)
	a := &aggregateStream{streams: s, w: w, call: c, relaying: map[string]bool{}}
	a.changes = s.newNotifier(ctx, c, era.Lists(), func(m wire.Message) error { return call.Send(w, m) })
	defer a.relays.Wait()
	defer cancel(nil)

	endOnError := func(err error) {
		if err != nil {
			cancel(err)
		}
	}
	defer s.Feed.Subscribe(upstreamsession.Topic(c), func(woken bool) {
		if !woken {
			endOnError(a.announce(ctx))
			return
		}
		endOnError(a.update(ctx))
		a.reloadUpstreamSessions(ctx)
	})()
	defer clock.Every(recheckInterval(s.Registry.File().SessionTTL()), func() { endOnError(a.update(ctx)) })()
	upstreamsession.NoteStream(ctx, c.Client.Session, session.Listening())
	endOnError(a.update(ctx))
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

// announce tells the client of changed catalogues. It fails if the stream may no longer be served.
func (a *aggregateStream) announce(ctx context.Context) error {
	if err := a.call.Recheck(ctx, a.streams.Registry); err != nil {
		return err
	}
	return a.changes.announce(ctx)
}

// update calls announce, reads the client's session again, and starts a relay for each newly used upstream.
func (a *aggregateStream) update(ctx context.Context) error {
	s, own := a.streams, a.call.Client.Session
	if err := a.announce(ctx); err != nil {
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
