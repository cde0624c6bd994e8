package gateway

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
)

// hubStream is the GET stream of a session on /mcp: that of each of its sides, and the changes of the catalogues.
type hubStream struct {
	route
	reply  Reply
	herald *herald
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	feeding map[string]bool
	feeds   sync.WaitGroup
}

func (r route) streamAll(ctx context.Context, reply Reply) error {
	ctx, undrain := r.gateway.untilDrain(ctx)
	defer undrain()
	ctx, cancel := context.WithCancelCause(ctx)
	s := &hubStream{route: r, reply: reply, cancel: cancel, feeding: map[string]bool{}}
	defer s.feeds.Wait()
	defer cancel(nil)
	r.gateway.News.CatchUp(ctx, false)
	s.herald = r.newHerald(ctx, era.Lists(), func(m wire.Message) error { return send(reply, m) })
	defer r.gateway.News.Subscribe(r.session.ID().Short(), func(nudged bool) { s.look(ctx, nudged) })()
	defer clock.Every(recheckFor(r.gateway.Registry.File().SessionTTL()), func() { s.look(ctx, true) })()
	r.noteListener(ctx, nil)
	s.look(ctx, true)
	reply.Expect()

	<-ctx.Done()
	if cause := context.Cause(ctx); !errors.Is(cause, ErrShutdown) && !errors.Is(cause, errOutdatedCaller) {
		return cause
	}
	r.prime(reply, position{generation: "all"})
	return nil
}

// look catches up with the catalogues, and if asked with the session.
func (s *hubStream) look(ctx context.Context, atSession bool) {
	if !s.Caller.Current(s.gateway.Now()) {
		s.cancel(errOutdatedCaller)
		return
	}
	if err := s.herald.announce(ctx); err != nil {
		s.cancel(err)
	}
	if !atSession {
		return
	}
	if err := s.session.Reload(ctx); err != nil {
		s.cancel(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.session.Record().Notes.Upstreams() {
		switch t := s.gateway.Registry.Find(name); {
		case t == nil || !s.includes(name) || !s.Caller.AccessTo(name).Any():
		case s.feeding[name]:
			s.to(ctx, t) // which passes on a new log level
		default:
			s.feeding[name] = true
			s.feeds.Go(func() { s.feed(ctx, name) })
		}
	}
}

// feed relays one side's stream. If that ends, the next look starts it again.
func (s *hubStream) feed(ctx context.Context, name string) {
	_ = (&stream{route: s.route, reply: s.reply, begun: true, locate: func(ctx context.Context) (route, error) {
		t, err := s.gateway.Registry.Locate(ctx, name, nil)
		if err = cmp.Or(err, s.session.Refresh(ctx)); err != nil {
			return route{}, err
		}
		side := s.to(ctx, t)
		return side, side.session.Check(ctx)
	}}).run(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.feeding, name)
}
