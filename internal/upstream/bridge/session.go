package bridge

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
)

// maxWaiting bounds the messages that wait for a stream to go out on.
const maxWaiting = 100

// session sorts what comes over one link onto the responses that are open.
type session struct {
	link Link
	log  *slog.Logger
	ctx  context.Context
	end  context.CancelFunc
	// greeted is set once the server has accepted the handshake.
	greeted atomic.Bool
	// over is closed once nothing more is received, and cause then says why.
	over  chan struct{}
	cause error

	mu      sync.Mutex
	outlets []*outlet
	waiting []wire.Message
	usedAt  time.Time
}

// outlet is an open response: to a request, or with a zero one the GET stream.
type outlet struct {
	request wire.Message
	token   wire.ID
	out     chan wire.Message
	ctx     context.Context
	close   context.CancelFunc
}

func newSession(link Link, log *slog.Logger) *session {
	s := &session{link: link, log: log, over: make(chan struct{}), usedAt: time.Now().Add(time.Second)} // its handshake is about to arrive
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

// idleFor is not positive while a response is open.
func (s *session) idleFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.outlets) > 0 {
		return 0
	}
	return time.Since(s.usedAt)
}

// run returns when the session has ended and its link is gone.
func (s *session) run() {
	closeLink := sync.OnceFunc(s.link.Close)
	defer closeLink()
	defer s.end()
	context.AfterFunc(s.ctx, closeLink)
	for {
		raw, err := s.link.Receive()
		if err != nil {
			if s.cause = err; s.ctx.Err() == nil || !s.greeted.Load() {
				s.log.Warn("the server behind the bridge has ended a session", "error", err)
			}
			close(s.over)
			return
		}
		messages := wire.InspectBatch(raw)
		if m := wire.Inspect(raw); m.Kind != 0 { // anything else is a server that logs to the wrong stream
			messages = append(messages, m)
		}
		for _, m := range messages {
			s.deliver(m)
		}
	}
}

func (s *session) deliver(m wire.Message) {
	for o := s.outletFor(m); o != nil; o = s.outletFor(m) {
		select {
		case o.out <- m:
			return
		case <-o.ctx.Done():
		}
	}
}

// outletFor returns where a message goes, or keeps it for later. A link does not say which call
// a question or a log line belongs to, so it goes to the latest, where every kind of client finds it.
func (s *session) outletFor(m wire.Message) *outlet {
	s.mu.Lock()
	defer s.mu.Unlock()
	token, _ := wire.ParseID(m.Get("params.progressToken").Raw)
	var call, stream *outlet
	for _, o := range s.outlets {
		switch isCall := o.request.Kind == wire.Request; {
		case o.ctx.Err() != nil:
		case isCall && (m.Kind == wire.Response && m.ID.Matches(o.request.ID) || token != "" && token.Matches(o.token)):
			return o
		case !isCall:
			stream = o
		case o.request.Method != wire.Initialize && o.request.Method != wire.Ping:
			call = o
		}
	}
	switch {
	case m.Kind == wire.Response || m.Method == wire.Progress:
		return nil
	case stream != nil && (call == nil || m.Method == wire.Updated || m.Method.ListChanged() != ""):
		return stream
	case call == nil:
		s.waiting = append(s.waiting[max(len(s.waiting)+1-maxWaiting, 0):], m)
	}
	return call
}

// open adds an outlet, and returns the messages that have waited for one like it.
func (s *session) open(ctx context.Context, request wire.Message) (o *outlet, waited []wire.Message, closeOutlet func()) {
	o = &outlet{request: request, out: make(chan wire.Message)}
	o.token, _ = wire.ParseID(request.Get("params._meta.progressToken").Raw)
	o.ctx, o.close = context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, o.close)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outlets = append(s.outlets, o)
	s.waiting = slices.DeleteFunc(s.waiting, func(m wire.Message) bool {
		goes := request.Kind == 0 || m.Kind == wire.Request && request.Method != wire.Ping
		if goes {
			waited = append(waited, m)
		}
		return goes
	})
	return o, waited, func() {
		stop()
		o.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.outlets, s.usedAt = slices.DeleteFunc(s.outlets, func(other *outlet) bool { return other == o }), time.Now()
	}
}

func (s *session) send(ctx context.Context, m wire.Message) error {
	err := s.link.Send(ctx, m.Raw)
	if errors.Is(err, ErrGone) {
		s.end()
		return errNoSession
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("the server behind the bridge has not taken a message", "error", err)
	}
	return err
}

func (s *session) post(w http.ResponseWriter, r *http.Request, m wire.Message) error {
	if m.Kind != wire.Request {
		if err := s.send(r.Context(), m); err != nil {
			return err
		}
		s.withdraw(m.CancelledID())
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	o, waited, closeOutlet := s.open(r.Context(), m)
	defer closeOutlet()
	// A server may read on only once what it has written is taken.
	sent := make(chan error, 1)
	go func() { sent <- s.send(o.ctx, m) }()
	for sent != nil {
		select {
		case early := <-o.out:
			waited = append(waited, early)
		case err := <-sent:
			if sent = nil; err != nil {
				return err
			}
		}
	}
	if !s.relay(w, o, waited) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// withdraw ends the response to a request that has been cancelled, and so will get no answer.
func (s *session) withdraw(id wire.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.outlets {
		if id != "" && id.Matches(o.request.ID) {
			o.close()
		}
	}
}

func (s *session) listen(w http.ResponseWriter, r *http.Request, draining <-chan struct{}) error {
	o, waited, closeOutlet := s.open(r.Context(), wire.Message{})
	defer closeOutlet()
	go func() {
		select {
		case <-draining:
			o.close()
		case <-o.ctx.Done():
		}
	}()
	w.Header().Set("Content-Type", sse.ContentType)
	_ = http.NewResponseController(w).Flush() // the next write fails too
	s.relay(w, o, waited)
	return nil
}

// relay writes an outlet's messages up to its answer, and reports whether it has written any.
func (s *session) relay(w http.ResponseWriter, o *outlet, waited []wire.Message) (begun bool) {
	control := http.NewResponseController(w)
	for {
		var m wire.Message
		if len(waited) > 0 {
			m, waited = waited[0], waited[1:]
		} else {
			select {
			case m = <-o.out:
			case <-o.ctx.Done():
				return begun
			}
		}
		if m.Kind == wire.Response && !m.Failed {
			s.greeted.Store(true)
		}
		w.Header().Set("Content-Type", sse.ContentType)
		_ = control.SetWriteDeadline(time.Now().Add(30 * time.Second)) // or one reader could stall the whole session
		if begun = true; sse.Write(w, sse.Event{Data: m.Raw}) != nil || m.Kind == wire.Response || control.Flush() != nil {
			return true
		}
	}
}
