package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// feedWait is how long a subscription waits for its upstreams before it is acknowledged without them.
const feedWait = time.Second

// subscription is a subscriptions/listen that the gateway serves by itself: on /mcp, or for a legacy or pinned upstream.
type subscription struct {
	route
	id     wire.ID
	reply  Reply
	filter era.Filter
	// acknowledged is closed once notifications may follow.
	acknowledged chan struct{}
}

func (r route) listen(ctx context.Context, m wire.Message, reply Reply) error {
	if err := r.checkAsServer(m); err != nil {
		return err
	}
	if !reply.Streams() {
		return &Refusal{http.StatusNotAcceptable, "a subscription needs Accept: " + sse.ContentType}
	}
	s := &subscription{route: r, id: m.ID, reply: reply, filter: era.FilterOf(m), acknowledged: make(chan struct{})}
	watched, err := s.divide(ctx)
	if err != nil {
		return r.explain(m, err)
	}
	err = s.run(ctx, watched)
	if errors.Is(err, ErrShutdown) || errors.Is(err, errOutdatedCaller) {
		return reply.Answer(sse.Event{Data: wire.ListenEnded(m.ID).Raw}, true)
	}
	return r.explain(m, err)
}

// divide returns the URIs to watch at each upstream, and leaves in the filter only those that can be.
func (s *subscription) divide(ctx context.Context) (map[*registry.Upstream][]string, error) {
	if err := session.Subscribed(s.filter.URIs).CheckLimit(); err != nil {
		return nil, err
	}
	if !s.merged {
		if s.lacks(ctx, "resources.subscribe") {
			s.filter.URIs = nil
		}
		return map[*registry.Upstream][]string{s.target: s.filter.URIs}, blocked(s.target)
	}
	s.gateway.News.CatchUp(ctx, false)
	shelves, err := s.shelves(ctx, catalogue.Resources)
	if err != nil {
		return nil, err
	}
	watched := map[*registry.Upstream][]string{}
	s.filter.URIs = slices.DeleteFunc(s.filter.URIs, func(uri string) bool {
		owner, _ := claimant(shelves, uri)
		served := slices.ContainsFunc(shelves, func(s shelf) bool { return s.target == owner && s.offered.Offers("resources.subscribe") })
		if served {
			watched[owner] = append(watched[owner], uri)
		}
		return !served
	})
	return watched, nil
}

func (s *subscription) run(ctx context.Context, watched map[*registry.Upstream][]string) error {
	ctx, undrain := s.gateway.untilDrain(ctx)
	defer undrain()
	ctx, cancel := context.WithCancelCause(ctx)
	var feeds sync.WaitGroup
	defer feeds.Wait()
	defer cancel(nil)

	say := func(m wire.Message) error { return s.say(ctx, m) }
	herald := s.newHerald(ctx, s.filter.Lists, say)
	patience, stop := context.WithTimeout(ctx, feedWait)
	defer stop()
	var opened []chan struct{}
	for t, uris := range watched {
		open := make(chan struct{})
		opened = append(opened, open)
		feeds.Go(func() { s.feed(ctx, t, uris, translator{expect: sync.OnceFunc(func() { close(open) }), pass: say}) })
	}
	for _, open := range opened {
		select {
		case <-open:
		case <-patience.Done():
		}
	}
	if err := send(s.reply, era.Subscribed(wire.NewNotification(wire.Acknowledged, s.filter.Params()), s.id)); err != nil {
		return err
	}
	close(s.acknowledged)

	look := func(bool) {
		if err := cmp.Or(s.stillServed(ctx), herald.announce(ctx)); err != nil {
			cancel(err)
		}
	}
	defer s.gateway.News.Subscribe("", look)()
	defer clock.Every(recheckEvery, func() { look(false) })()
	look(false)
	<-ctx.Done()
	return context.Cause(ctx)
}

// say passes on a notification that the client has asked for.
func (s *subscription) say(ctx context.Context, m wire.Message) error {
	if m.Method == wire.Updated && len(s.filter.URIs) == 0 || m.Method != wire.Updated && !slices.Contains(s.filter.Lists, m.Method.ListChanged()) {
		return nil
	}
	select {
	case <-s.acknowledged:
		return send(s.reply, era.Subscribed(m, s.id))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// feed relays an upstream's notifications, over a side of its own, since a session has only one GET stream.
func (s *subscription) feed(ctx context.Context, t *registry.Upstream, uris []string, back Reply) {
	owner, o := rand.Text(), session.Opening{Params: era.InitializeParams(era.NoCapabilities), Version: wire.LatestLegacy}
	if t.Version().Modern() {
		o.UpstreamSession = upstream.Session{Version: wire.LatestModern}
	}
	side := s.route
	side.Upstream, side.access, side.offer = t.Name, s.Caller.AccessTo(t.Name), era.NoCapabilities
	for ctx.Err() == nil {
		_ = (&stream{route: side, reply: back, begun: true, locate: func(ctx context.Context) (_ route, err error) {
			if t, err = s.gateway.Registry.Locate(ctx, side.Upstream, nil); err != nil {
				return route{}, err
			}
			side.target = t
			if side = side.onSide(ctx, owner, o); len(side.session.Record().Notes.Subscriptions()) < min(len(uris), 1) {
				side.session.Note(ctx, session.Subscribed(uris))
			}
			return side, nil
		}}).run(ctx)
		_ = clock.Sleep(ctx, reopenBackoff.First) // the loop sees why it ended
	}
	if side.session != nil {
		_ = side.end(ctx) // or else it expires
	}
}
