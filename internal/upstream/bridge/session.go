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

// maxQueued is how many of a server's messages are kept while no response is open. The oldest are dropped.
const maxQueued = 100

// session routes the messages from one connection to the open HTTP responses.
type session struct {
	conn Conn
	log  *slog.Logger
	ctx  context.Context
	end  context.CancelFunc
	// initialized is set once the server has accepted the handshake.
	initialized atomic.Bool
	// ended is closed once nothing more can be received. cause then says why.
	ended chan struct{}
	cause error

	mu        sync.Mutex
	responses []*response
	queued    []wire.Message
	usedAt    time.Time
}

// response is an open HTTP response. Its request is zero if it is the GET stream.
type response struct {
	request wire.Message
	token   wire.ID
	out     chan wire.Message
	ctx     context.Context
	close   context.CancelFunc
}

func newSession(conn Conn, log *slog.Logger) *session {
	s := &session{conn: conn, log: log, ended: make(chan struct{}), usedAt: time.Now().Add(time.Second)} // not idle until its handshake arrives
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

// idleFor returns how long the session has had no open response.
func (s *session) idleFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.responses) > 0 {
		return 0
	}
	return time.Since(s.usedAt)
}

// run returns when the session has ended and its connection is closed.
func (s *session) run() {
	closeConn := sync.OnceFunc(s.conn.Close)
	defer closeConn()
	defer s.end()
	context.AfterFunc(s.ctx, closeConn)
	for {
		raw, err := s.conn.Receive()
		if err != nil {
			s.cause = err
			if s.ctx.Err() == nil || !s.initialized.Load() {
				s.log.Warn("the server behind the bridge has ended a session", "error", err)
			}
			close(s.ended)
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
	for res := s.responseFor(m); res != nil; res = s.responseFor(m) {
		select {
		case res.out <- m:
			return
		case <-res.ctx.Done():
		}
	}
}

// responseFor returns the response that a message belongs on. If none is open, it queues or drops the message.
// A connection does not say which call a question or a log message belongs to. They go to the
// latest call, because every kind of client reads that response.
func (s *session) responseFor(m wire.Message) *response {
	s.mu.Lock()
	defer s.mu.Unlock()
	token, _ := wire.ParseID(m.Get("params.progressToken").Raw)
	var call, stream *response
	for _, res := range s.responses {
		if res.ctx.Err() != nil {
			continue
		}
		answers := m.Kind == wire.Response && m.ID.Matches(res.request.ID)
		reportsProgress := token != "" && token.Matches(res.token)
		switch {
		case res.request.Kind != wire.Request:
			stream = res
		case answers, reportsProgress:
			return res
		case res.request.Method != wire.Initialize && res.request.Method != wire.Ping:
			call = res
		}
	}
	aboutSession := m.Method == wire.Updated || m.Method.ListChanged() != ""
	switch {
	case m.Kind == wire.Response || m.Method == wire.Progress:
		return nil
	case stream != nil && (call == nil || aboutSession):
		return stream
	case call == nil:
		s.queued = append(s.queued[max(len(s.queued)+1-maxQueued, 0):], m)
	}
	return call
}

// openResponse adds a response, and returns the queued messages that belong on it: all for the GET stream, and questions for a call.
func (s *session) openResponse(ctx context.Context, request wire.Message) (res *response, queued []wire.Message, closeResponse func()) {
	res = &response{request: request, out: make(chan wire.Message)}
	res.token, _ = wire.ParseID(request.Get("params._meta.progressToken").Raw)
	res.ctx, res.close = context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, res.close)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.responses = append(s.responses, res)
	s.queued = slices.DeleteFunc(s.queued, func(m wire.Message) bool {
		belongs := request.Kind == 0 || m.Kind == wire.Request && request.Method != wire.Ping
		if belongs {
			queued = append(queued, m)
		}
		return belongs
	})
	return res, queued, func() {
		stop()
		res.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.responses, s.usedAt = slices.DeleteFunc(s.responses, func(other *response) bool { return other == res }), time.Now()
	}
}

func (s *session) send(ctx context.Context, m wire.Message) error {
	err := s.conn.Send(ctx, m.Raw)
	if errors.Is(err, ErrGone) {
		s.end()
		return errNoSession
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("the server behind the bridge did not accept a message", "error", err)
	}
	return err
}

func (s *session) post(w http.ResponseWriter, r *http.Request, m wire.Message) error {
	if m.Kind != wire.Request {
		if err := s.send(r.Context(), m); err != nil {
			return err
		}
		s.cancelResponse(m.CancelledID())
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	res, queued, closeResponse := s.openResponse(r.Context(), m)
	defer closeResponse()
	// A server may stop reading until its output has been read, so receive while sending.
	sent := make(chan error, 1)
	go func() { sent <- s.send(res.ctx, m) }()
	for sent != nil {
		select {
		case early := <-res.out:
			queued = append(queued, early)
		case err := <-sent:
			if err != nil {
				return err
			}
			sent = nil
		}
	}
	if !s.relay(w, res, queued) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// cancelResponse ends the response to a cancelled request, which will get no answer.
func (s *session) cancelResponse(id wire.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, res := range s.responses {
		if id != "" && id.Matches(res.request.ID) {
			res.close()
		}
	}
}

// listen serves the GET stream, which ends as soon as the server begins to shut down.
func (s *session) listen(serving context.Context, w http.ResponseWriter, r *http.Request) error {
	res, queued, closeResponse := s.openResponse(r.Context(), wire.Message{})
	defer closeResponse()
	stop := context.AfterFunc(serving, res.close)
	defer stop()
	w.Header().Set("Content-Type", sse.ContentType)
	_ = http.NewResponseController(w).Flush() // if this fails, so does the next write
	s.relay(w, res, queued)
	return nil
}

// relay writes a response's messages up to the answer, and reports whether it has written any.
func (s *session) relay(w http.ResponseWriter, res *response, queued []wire.Message) (begun bool) {
	control := http.NewResponseController(w)
	for {
		var m wire.Message
		if len(queued) > 0 {
			m, queued = queued[0], queued[1:]
		} else {
			select {
			case m = <-res.out:
			case <-res.ctx.Done():
				return begun
			}
		}
		if m.Kind == wire.Response && !m.Failed {
			s.initialized.Store(true)
		}
		w.Header().Set("Content-Type", sse.ContentType)
		_ = control.SetWriteDeadline(time.Now().Add(30 * time.Second)) // otherwise one slow client could stall the whole session
		begun = true
		if sse.Write(w, sse.Event{Data: m.Raw}) != nil || m.Kind == wire.Response || control.Flush() != nil {
			return true
		}
	}
}
