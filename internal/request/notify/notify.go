// Package notify serves the streams on which clients wait for notifications: a legacy client's
// GET stream, and a modern client's subscriptions/listen where no modern upstream serves it. Each
// carries the GET streams of upstream sessions, and list_changed when a catalogue has changed.
package notify

import (
	"context"
	"time"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/changefeed"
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
