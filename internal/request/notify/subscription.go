package notify

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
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

// openWait is how long a subscription waits for its upstreams' streams before it is acknowledged without them.
const openWait = time.Second

// subscription is a subscriptions/listen request that the gateway serves by itself.
type subscription struct {
	streams *Streams
	w       call.ResponseWriter
	call    call.Call
	filter  era.Filter
	// acknowledged is closed once notifications may be sent.
	acknowledged chan struct{}
}

// Subscribe serves subscriptions/listen on /mcp, and for an upstream that is legacy or has pinned tools.
func (s *Streams) Subscribe(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if err := local.Check(c); err != nil {
		return err
	}
	if !w.Streams() {
		return &call.Refusal{Status: http.StatusNotAcceptable, Message: "a subscription needs Accept: " + sse.ContentType}
	}
	sub := &subscription{streams: s, w: w, call: c, filter: era.FilterOf(c.Message), acknowledged: make(chan struct{})}
	uris, err := sub.assignURIs(ctx)
	if err == nil {
		err = sub.run(ctx, uris)
	}
	if call.ShouldReconnect(err) {
		return call.EndSubscription(w, c)
	}
	return c.Explain(err)
}

// assignURIs returns the upstreams to listen to, each with its URIs. It removes from the filter the URIs that no upstream can watch.
func (s *subscription) assignURIs(ctx context.Context) (map[*registry.Upstream][]string, error) {
	const capability = "resources.subscribe"
	if err := session.Subscribed(s.filter.URIs).CheckLimit(); err != nil {
		return nil, err
	}
	if u := s.call.Upstream.Upstream; u != nil {
		if u.Lacks(ctx, capability) {
			s.filter.URIs = nil
		}
		return map[*registry.Upstream][]string{u: s.filter.URIs}, u.Blocked()
	}
	s.streams.Feed.Refresh(ctx)
	sources, err := listing.Sources(ctx, s.streams.Registry, s.call.Client, catalogue.Resources)
	if err != nil {
		return nil, err
	}
	assigned := map[*registry.Upstream][]string{}
	s.filter.URIs = slices.DeleteFunc(s.filter.URIs, func(uri string) bool {
		owner, _ := listing.Owner(sources, uri)
		if owner.Upstream == nil || !owner.Catalogue.Offers(capability) {
			return true
		}
		assigned[owner.Upstream] = append(assigned[owner.Upstream], uri)
		return false
	})
	return assigned, nil
}

func (s *subscription) run(ctx context.Context, uris map[*registry.Upstream][]string) error {
	ctx, cancel := s.streams.Drain.Until(ctx)
	var relays sync.WaitGroup
	defer relays.Wait()
	defer cancel(nil)

	send := func(m wire.Message) error { return s.send(ctx, m) }
	changes := s.streams.newNotifier(ctx, s.call, s.filter.Lists, send)
	opened := make(chan struct{}, len(uris))
	for u := range uris {
		w := call.MessageWriter{OnBeginStream: sync.OnceFunc(func() { opened <- struct{}{} }), OnMessage: send}
		relays.Go(func() { s.relay(ctx, w, u, uris[u]) })
	}
	waiting, stop := context.WithTimeout(ctx, openWait)
	defer stop()
	for range uris {
		select {
		case <-opened:
		case <-waiting.Done():
		}
	}
	if err := call.Send(s.w, era.Subscribed(wire.NewNotification(wire.Acknowledged, s.filter.Params()), s.call.Message.ID)); err != nil {
		return err
	}
	close(s.acknowledged)

	update := func(bool) {
		if err := cmp.Or(s.call.Recheck(ctx, s.streams.Registry), changes.announce(ctx)); err != nil {
			changes.announceNewRules(err)
			cancel(err)
		}
	}
	defer s.streams.Feed.Subscribe("", update)()
	defer clock.Every(call.RecheckEvery, func() { update(false) })()
	update(false)
	<-ctx.Done()
	return context.Cause(ctx)
}

// send passes on a notification, if the client has asked for its kind.
func (s *subscription) send(ctx context.Context, m wire.Message) error {
	wanted := m.Method == wire.Updated && len(s.filter.URIs) > 0 || slices.Contains(s.filter.Lists, m.Method.ListChanged())
	if !wanted {
		return nil
	}
	select {
	case <-s.acknowledged:
		return call.Send(s.w, era.Subscribed(m, s.call.Message.ID))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// relay passes on one upstream's notifications. It uses an upstream session of its own, because a session has only one GET stream.
func (s *subscription) relay(ctx context.Context, w call.ResponseWriter, u *registry.Upstream, uris []string) {
	owner, opening := rand.Text(), session.Opening{Params: era.InitializeParams(era.NoCapabilities), Version: wire.LatestLegacy}
	if u.Version().Modern() {
		opening.UpstreamSession = upstream.Session{Version: wire.LatestModern}
	}
	r := &relay{streams: s.streams, w: w, call: s.call.To(u).With(wire.Message{}), begun: true}
	r.attach = func(ctx context.Context, c call.Call) call.Call {
		c = s.streams.Sessions.AttachDerived(ctx, c, owner, opening)
		if len(uris) > 0 && len(c.Upstream.Session.Record().Notes.Subscriptions()) == 0 {
			c.Upstream.Session.Note(ctx, session.Subscribed(uris))
		}
		return c
	}
	r.keepRunning(ctx)
	if r.call.Upstream.Session != nil {
		_ = upstreamsession.EndAttached(ctx, r.call) // if this fails, the session expires
	}
}
