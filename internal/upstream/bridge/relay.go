package bridge

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// begin adds an exchange to the session, until leave is called. Its request may be zero, for a GET stream.
func (s *session) begin(ctx context.Context, request wire.Message) (x *exchange, leave func()) {
	x = newExchange(ctx, request)
	stop := context.AfterFunc(s.ctx, func() { x.close(context.Cause(s.ctx)) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.router.exchanges = append(s.router.exchanges, x)
	if x.isCall() && !x.method.IsListing() {
		s.called = true
	}
	return x, func() {
		stop()
		x.close(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.router.leave(x)
		s.usedAt = time.Now()
		s.broadcast()
	}
}

// admit waits until a request may be sent, and returns the queued messages that go ahead of its answer.
func (s *session) admit(x *exchange) (queued []wire.Message, err error) {
	err = s.await(x.ctx, func() bool {
		if s.ctx.Err() != nil || (s.retiring && x.mayAsk()) {
			return false // the end of the session ends the wait
		}
		turn := s.router.turnOf(x, s.backend.CallTimeout)
		if turn == needsNewSession {
			s.log.Info("restarting the server behind the bridge, since a cancelled call may still ask questions")
			s.retireLocked()
		}
		if turn == goAhead {
			x.reach(running)
			queued = s.router.dequeue(x)
		}
		return turn == goAhead
	})
	if err != nil && s.ctx.Err() != nil {
		return nil, errNoSession
	}
	return queued, err
}

// call sends a request, and passes what comes back to write, up to the answer.
// It fails with errNoSession if the session has ended before the server got the request.
func (s *session) call(ctx context.Context, request wire.Message, write func(wire.Message) error) error {
	x, leave := s.begin(ctx, request)
	defer leave()
	early, err := s.admit(x)
	if err != nil {
		return err
	}
	sent := make(chan error, 1)
	go func() {
		err := s.send(x.ctx, request)
		if wasRefused(err) {
			s.mu.Lock()
			x.reach(finished)
			s.mu.Unlock()
		}
		sent <- err
		if err != nil {
			x.close(err)
		}
	}()
	// A server may stop reading until its output has been read, so receive while sending. Notifications
	// are kept back meanwhile, since a response that has begun could not say that the request never arrived.
	for sending := true; sending; {
		select {
		case m := <-x.out:
			early = appendUpTo(2*maxQueued, early, m)
			sending = m.Kind == wire.Notification
		case err := <-sent:
			if errors.Is(err, context.Canceled) {
				return context.Cause(x.ctx)
			}
			if err != nil {
				return err
			}
			sending = false
		}
	}
	return x.relay(early, write)
}

// wasRefused reports whether an error from send shows that the server is not working on the message.
func wasRefused(err error) bool {
	f, _ := errors.AsType[*failure](err)
	return errors.Is(err, errNoSession) || (f != nil && f.status != 0)
}

// relay writes the given messages and then the exchange's own, up to the answer.
func (x *exchange) relay(first []wire.Message, write func(wire.Message) error) error {
	for {
		var m wire.Message
		if len(first) > 0 {
			m, first = first[0], first[1:]
		} else {
			select {
			case m = <-x.out:
			case <-x.ctx.Done():
				return context.Cause(x.ctx)
			}
		}
		if err := write(m); err != nil || m.Kind == wire.Response {
			return err
		}
	}
}

// ask makes a request of the bridge's own, and returns the answer.
func (s *session) ask(ctx context.Context, request wire.Message) (answer wire.Message, err error) {
	err = s.call(ctx, request, func(m wire.Message) error {
		answer = m
		return nil
	})
	return answer, err
}

// tell sends a notification or an answer.
func (s *session) tell(ctx context.Context, m wire.Message) error {
	err := s.send(ctx, m)
	if id := m.CancelledID(); id != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.router.cancel(id)
		s.broadcast()
	}
	return err
}

// listen serves a GET stream until ctx or the session ends.
func (s *session) listen(ctx context.Context, w *responseWriter) {
	x, leave := s.begin(ctx, wire.Message{})
	defer leave()
	s.mu.Lock()
	s.listened = true
	queued := s.router.dequeue(x)
	s.mu.Unlock()
	w.beginStream()
	_ = w.flush()                  // if this fails, so does the next write
	_ = x.relay(queued, w.message) // the client opens another stream, however this one ends
}
