package upstreamsession

import (
	"context"
	"net/http"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// Many legacy servers send a call's question on the session's GET stream, and drop it if
// there is no such stream. So a call on a new upstream session first waits for one to open.

const (
	// streamWait bounds that wait.
	streamWait = time.Second
	// declineFor is how long the gateway's own GET stream stays open after the last call that needed it.
	declineFor = 4 * time.Second
)

// ReopenBackoff is the wait before an upstream's GET stream is opened again.
var ReopenBackoff = breaker.Backoff{First: time.Second, Max: time.Minute}

// NoteStream records in s that a client which takes questions has a GET stream. The changes say how far that stream has got.
func NoteStream(ctx context.Context, s *session.Session, changes session.Notes) {
	if record := s.Record(); !record.Notes.Has(changes) && era.CanBeAsked(record.Params) {
		s.Note(ctx, changes)
	}
}

// AwaitsStream reports whether a legacy client's GET stream has yet to be opened on this generation of the upstream session.
func AwaitsStream(c call.Call, current session.UpstreamSession) bool {
	mayAsk := c.Client.Session != nil && current.ID != "" && era.Continuable(c.Message.Method) && !c.Client.Platform.Function
	return mayAsk && c.Client.Session.Record().Notes.Listens() &&
		!c.Upstream.Session.Record().Notes.HasStream(string(c.Upstream.Endpoint.Key), current.Generation)
}

// AwaitStream waits a moment for that stream, on whichever instance it is.
func (m *Manager) AwaitStream(ctx context.Context, c call.Call, current session.UpstreamSession) {
	m.WakeStream(ctx, c)
	waiting, cancel := context.WithTimeout(ctx, streamWait)
	defer cancel()
	_ = clock.Poll(waiting, func() bool { return c.Upstream.Session.Reload(ctx) != nil || !AwaitsStream(c, current) })
	// If the client has hung up, the next call need not wait as well.
	NoteStream(ctx, c.Upstream.Session, session.StreamOpened(string(c.Upstream.Endpoint.Key), current.Generation))
}

// decliners are the GET streams that an instance keeps open on the sessions that modern clients share.
type decliners struct {
	mu      sync.Mutex
	open    map[session.UpstreamSession]*decliner
	running sync.WaitGroup
	// lateHeaders holds the names of the upstreams that send no headers until they have an event.
	lateHeaders sync.Map
}

type decliner struct {
	ready chan struct{}
	calls int
	idle  *time.Timer
}

// DeclineQuestions reads a shared session's GET stream until release is called. Nothing says
// which client a question there is for, so each is declined, and its tool does not hang.
func (m *Manager) DeclineQuestions(ctx context.Context, u *registry.Upstream, client upstream.Client, s session.UpstreamSession) (release func()) {
	if s.ID == "" {
		return func() {}
	}
	all := &m.decliners
	all.mu.Lock()
	d := all.open[s]
	if d == nil {
		d = m.startDecliner(u, client, s)
	}
	d.calls++
	all.mu.Unlock()
	select {
	case <-d.ready:
	case <-ctx.Done():
	}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		d.calls--
		d.idle.Reset(declineFor)
	}
}

// startDecliner must be called with the lock held.
func (m *Manager) startDecliner(u *registry.Upstream, client upstream.Client, s session.UpstreamSession) *decliner {
	all, d := &m.decliners, &decliner{ready: make(chan struct{})}
	ctx, cancel := m.Drain.Until(context.Background())
	d.idle = time.AfterFunc(declineFor, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if d.calls == 0 && all.open[s] == d {
			cancel(nil)
			delete(all.open, s)
		}
	})
	if all.open == nil {
		all.open = map[session.UpstreamSession]*decliner{}
	}
	all.open[s] = d

	wait := streamWait
	if _, late := all.lateHeaders.Load(u.Name); late {
		wait /= 20 // no headers will come, so the GET only gets a head start
	}
	stopWaiting := sync.OnceFunc(func() { close(d.ready) })
	timeout := time.AfterFunc(wait, func() {
		all.lateHeaders.Store(u.Name, true)
		stopWaiting()
	})
	all.running.Go(func() {
		keepDeclining(ctx, u, client, s.Session, func() {
			timeout.Stop()
			stopWaiting()
		})
	})
	return d
}

// keepDeclining reopens the stream until ctx ends or the upstream rejects it. It calls tried after each attempt to open it.
func keepDeclining(ctx context.Context, u *registry.Upstream, client upstream.Client, s upstream.Session, tried func()) {
	for failures := 0; ; failures++ {
		var res *upstream.Response
		var err error
		if u.Reachable() {
			res, err = client.OpenStream(ctx, upstream.Request{Session: s}, "")
		}
		tried()
		if res != nil {
			_, err = res.ReadFrames(client.Declining(ctx, s))
			res.Close()
		}
		if err != nil && ctx.Err() == nil {
			u.Log.Debug("the upstream's GET stream has ended", "error", u.HideCredentials(err.Error()))
		}
		rejected := upstream.IsRejection(err) && upstream.AsError(err).Status != http.StatusConflict // 409 says that another instance has the stream
		if rejected || clock.Sleep(ctx, ReopenBackoff.Wait(failures)) != nil {
			return
		}
	}
}

// Wait returns once the gateway's own GET streams have closed, which they do when the drain begins.
func (m *Manager) Wait() { m.decliners.running.Wait() }
