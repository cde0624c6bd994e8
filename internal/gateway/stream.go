package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	// recheckEvery is how soon a quiet stream notices what happened to its
	// session on another instance. It also counts as a use of the session.
	recheckEvery = 5 * time.Second
	// A stream that lasted this long was no failure, and the backoff starts again.
	steadyAfter = 5 * time.Second
)

var (
	reopenBackoff = breaker.Backoff{First: time.Second, Max: time.Minute}

	errNoStream = &Refusal{http.StatusMethodNotAllowed, "the upstream offers no GET stream"}
	errOutdated = errors.New("the session or its upstream has changed")
)

// stream is a client's GET stream. It stays up while the upstream's comes and
// goes, because clients give up on theirs after a few tries. It is no call, so
// it neither asks the breaker for a ticket nor reports to it.
type stream struct {
	route
	// locate catches up with the config and the store.
	locate func(context.Context) (route, error)
	reply  Reply
	at     position
	// begun is set once the client may have been told that it has a stream.
	begun bool
	// outdated ends the upstream stream that is being relayed, so that another is opened.
	outdated func()
}

func (s *stream) run(ctx context.Context) error {
	ctx, cancel := s.gateway.untilDrain(ctx)
	defer cancel()
	for failures := 0; ; {
		r, err := s.locate(ctx)
		if err != nil {
			return err
		}
		s.route = r
		link := s.session.Record().Upstream
		if s.at.generation != link.Generation {
			s.at = position{generation: link.Generation}
		}
		err = s.serve(ctx, link, &failures)
		switch {
		case errors.Is(context.Cause(ctx), ErrShutdown), !s.Caller.Current(s.gateway.Now()):
			if !s.merged {
				s.prime(s.reply, s.at)
			}
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		}
	}
}

// serve relays one upstream stream and waits out the backoff after it. It
// returns early when the link is no longer the one to use, and an error only if
// the client's stream is to end.
func (s *stream) serve(ctx context.Context, link session.UpstreamSession, failures *int) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.outdated = func() { cancel(errOutdated) }
	defer s.session.OnReplaced(link.Generation, s.outdated)()
	defer s.recheck(ctx, s.outdated)()

	var asked time.Duration
	if s.target.Reachable() {
		began := time.Now()
		err := s.relay(ctx, link)
		if time.Since(began) >= steadyAfter {
			*failures = 0
		}
		switch {
		case errors.Is(err, errNoStream) && s.begun:
			s.noteListener(ctx, &link)
			s.begin()
			<-ctx.Done() // perhaps the next link will have one
		case err != nil && upstream.AsError(err) == nil:
			return err
		case ctx.Err() == nil:
			s.target.Log.Debug("the upstream's GET stream has ended", "session", s.session.ID().Short(), "error", err)
		}
		if e := upstream.AsError(err); e != nil {
			asked = min(e.RetryAfter, s.target.MaxBackoff)
		}
		*failures++
	}
	if ctx.Err() == nil {
		s.begin()
		_ = clock.Sleep(ctx, max(asked, reopenBackoff.Wait(max(*failures-1, 0)))) // the caller sees why it ended
	} else if *failures > 2 {
		// Each new link wakes the stream at once, so this is all that slows it down
		// with an upstream that loses every session.
		_ = clock.Sleep(context.WithoutCancel(ctx), reopenBackoff.First)
	}
	return nil
}

func (s *stream) begin() {
	s.begun = true
	s.reply.Expect()
}

func recheckFor(sessionTTL time.Duration) time.Duration {
	return min(recheckEvery, max(orNever(sessionTTL)/3, fleet.CacheTTL))
}

// recheck reads the session now and then, and calls outdated if the upstream's config or standing has changed.
func (s *stream) recheck(ctx context.Context, outdated func()) (stop func()) {
	return clock.Every(recheckFor(s.target.SessionTTL), func() {
		_ = s.session.Reload(ctx) // AfterLink hears of what matters
		served := s.stillServed(ctx) == nil
		if t := s.gateway.Registry.Find(s.Upstream); t == nil || t.Endpoint.Transport != s.target.Endpoint.Transport || !served {
			outdated()
		}
	})
}

// relay opens the upstream's stream and passes it on until it ends.
func (s *stream) relay(ctx context.Context, link session.UpstreamSession) error {
	switch {
	case link.Missing():
		_, err := s.heal(ctx, link)
		return err
	case link.Version.Modern():
		return s.relayModern(ctx)
	}
	// Some servers send no headers until they have an event.
	waiting := time.AfterFunc(time.Second, s.reply.Expect)
	res, err := s.target.Client().OpenStream(ctx, upstream.Request{Session: link.Session, Header: s.passedOn()}, s.at.event)
	s.begun = !waiting.Stop() || s.begun
	if err != nil {
		return s.refused(ctx, link, err)
	}
	defer res.Close()
	s.noteListener(ctx, &link)
	s.begin()
	_, err = res.ReadFrames(func(part upstream.Frame) error {
		if s.stillServed(ctx) != nil {
			return upstream.ErrEndedEarly
		}
		if part.Event.ID != "" {
			s.at.event = part.Event.ID
		}
		return s.pass(ctx, link, part)
	})
	return err
}

func (s *stream) pass(ctx context.Context, link session.UpstreamSession, part upstream.Frame) (err error) {
	switch kind := part.Message.Kind; {
	case !s.relays(ctx, part.Message), kind == 0 && s.merged:
		return nil
	case kind == wire.Request && s.offer != "":
		return s.target.Client().Decline(ctx, link.Session, part.Message)
	}
	if part, err = s.shown("", part); err != nil {
		return err
	}
	return s.reply.Send(s.toClient(ctx, link, "", part))
}

// relayModern stands in for the GET stream with a subscription to all that the session has asked for.
func (s *stream) relayModern(ctx context.Context) error {
	record := s.session.Record()
	filter := era.Filter{Lists: era.Lists(), URIs: record.Notes.Subscriptions()}
	compare := func(reload bool) {
		if reload && s.session.Reload(ctx) == nil && !slices.Equal(s.session.Record().Notes.Subscriptions(), filter.URIs) {
			s.outdated()
		}
	}
	defer s.gateway.News.Subscribe(s.own().ID().Short(), compare)()
	defer clock.Every(recheckEvery, func() { compare(true) })()
	compare(true)

	m := era.ToModern(wire.NewRequest("0", wire.Listen, filter.Params()), record.Params, "")
	res, err := s.target.Client().Post(ctx, upstream.Request{Message: m, Header: era.Headers(nil, m, "")})
	if upstream.IsRejection(err) {
		return errNoStream
	} else if err != nil {
		return err
	}
	defer res.Close()
	_, err = res.ReadFrames(func(part upstream.Frame) error {
		switch {
		case s.stillServed(ctx) != nil:
			return upstream.ErrEndedEarly
		case part.Message.Method == wire.Acknowledged:
			s.begin()
		case part.Message.Kind == wire.Notification && s.relays(ctx, part.Message):
			return send(s.reply, era.Unsubscribed(part.Message))
		}
		return nil
	})
	return err
}

// refused deals with an upstream that did not open its stream.
func (s *stream) refused(ctx context.Context, link session.UpstreamSession, err error) error {
	e := upstream.AsError(s.target.Client().DetectLostSession(ctx, link.Session, wire.Message{}, err))
	switch {
	case e.Fault == upstream.SessionLost:
		_, err := s.heal(ctx, link)
		return err
	case e.Fault != upstream.Rejected && e.Fault != upstream.WrongAddress, e.Status == http.StatusConflict:
		return e // with 409 it has yet to notice that the last stream is gone
	case s.at.event != "":
		s.at.event = "" // it cannot go back that far
		return s.relay(ctx, link)
	default:
		return errNoStream
	}
}
