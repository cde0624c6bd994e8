package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
)

// recheckEvery is how often await tests its condition again, which may depend on the time.
const recheckEvery = 100 * time.Millisecond

// session is one process or stream of the server, and the exchanges that use it.
type session struct {
	id  string
	log *slog.Logger
	// backend and conn are set by connect, before any exchange begins.
	backend Backend
	conn    Conn
	// ctx ends with the session, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc
	// disconnected is closed once nothing more can be received. lastError then says why.
	disconnected chan struct{}
	lastError    error

	mu     sync.Mutex
	router router
	// changed is closed and replaced whenever an exchange has moved on.
	changed chan struct{}
	// openedAt is when the server accepted the handshake, and is zero until then.
	openedAt, usedAt time.Time
	// retiring is set once the session is to end as soon as its calls have finished.
	retiring bool
	// called is set once the server has been asked for more than its listings.
	called bool
	// listened is set once the client has opened a GET stream.
	listened bool
}

func newSession(a audience, log *slog.Logger) *session {
	s := &session{id: rand.Text(), log: log, router: router{audience: a}, disconnected: make(chan struct{}), changed: make(chan struct{})}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	return s
}

// connect starts the process or opens the stream. It calls gone once that has ended again, or has failed to start.
func (s *session) connect(ctx context.Context, backend Backend, gone func()) error {
	conn, err := backend.Dial(ctx)
	if err != nil {
		s.end(err)
		gone()
		return err
	}
	s.backend, s.conn = backend, conn
	// A server may quote the token that opened its stream long after the gateway has replaced it.
	if authorization, given := authorizationOf(ctx); given {
		_, token, _ := strings.Cut(authorization, " ")
		s.backend.secrets = slices.Concat(backend.secrets, []string{token})
	}
	context.AfterFunc(s.ctx, func() {
		conn.Close()
		<-s.disconnected
		gone()
	})
	go func() {
		s.lastError = s.receiveAll()
		if s.ctx.Err() == nil {
			s.log.Warn("the server behind the bridge has ended a session", "error", s.lastError)
		}
		s.end(s.lastError)
		close(s.disconnected)
	}()
	return nil
}

func (s *session) receiveAll() error {
	for {
		raw, err := s.conn.Receive()
		if err != nil {
			return err
		}
		for _, m := range messagesIn(raw) {
			// The gateway hides secrets too, but after a reload it knows only those of the new process.
			if m.Failed || (m.Kind == wire.Response && wire.IsToolError(m.Raw)) {
				m = m.MapText(func(text string) string { return config.Hide(text, s.backend.secrets...) })
			}
			s.deliver(m)
		}
	}
}

// deliver hands a message to its exchanges. If they all end meanwhile, the message is routed again.
func (s *session) deliver(m wire.Message) {
	for delivered := false; !delivered; {
		s.mu.Lock()
		to, reply := s.router.route(m)
		s.broadcast()
		s.mu.Unlock()
		if reply.Kind != 0 {
			go s.sendAndForget(reply) // the server may not read until its output has been read
		}
		delivered = len(to) == 0
		for _, x := range to {
			select {
			case x.out <- m:
				delivered = true
			case <-x.ctx.Done():
			}
		}
	}
}

// broadcast wakes the goroutines that wait in await. s.mu must be held.
func (s *session) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await returns once done has returned true, or else why ctx has ended. It calls done with s.mu held.
func (s *session) await(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil {
		s.mu.Lock()
		isDone, changed := done(), s.changed
		s.mu.Unlock()
		if isDone {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(recheckEvery):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// send fails with errNoSession if the message has certainly not arrived.
func (s *session) send(ctx context.Context, m wire.Message) error {
	err := s.conn.Send(ctx, m.Raw)
	if errors.Is(err, ErrGone) {
		select {
		case <-s.ctx.Done(): // the receiving goroutine has found the cause, which the calls in flight are told
		case <-time.After(grace):
			s.end(&failure{cause: "no longer takes messages"})
		}
		return errNoSession
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("the server behind the bridge did not accept a message", "error", err)
	}
	return err
}

// sendAndForget sends a message of the bridge's own. send logs a failure, and there is nobody else to tell.
func (s *session) sendAndForget(m wire.Message) {
	ctx, cancel := context.WithTimeout(s.ctx, writeTimeout)
	defer cancel()
	_ = s.send(ctx, m)
}
