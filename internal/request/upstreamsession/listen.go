package upstreamsession

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// Where no client reads an upstream session's GET stream, the gateway does. It answers pings, or the server
// would end the session, and it passes answers to their calls. Nothing says which client a question there
// is for, so the gateway declines it. Otherwise the tool that asked would hang.

const (
	// A stream stays open this long after the last call. A legacy client may yet open the stream itself, and a session has only one.
	lingerForModern = 5 * time.Minute
	lingerForLegacy = 4 * time.Second
)

// maxLingering bounds the streams that an instance keeps open between calls.
var maxLingering = sync.OnceValue(func() int { return min(1000, descriptors.ProcessLimit()/16) })

// Listeners are the GET streams that an instance reads by itself.
type Listeners struct {
	Registry *registry.Registry
	Drain    *platform.Drain
	Answers  Answers

	mu      sync.Mutex
	open    map[listenerKey]*listener
	running sync.WaitGroup
	// lateHeaders holds the names of the upstreams that send no headers until they have an event.
	lateHeaders sync.Map
}

type listenerKey struct {
	session    session.ID
	generation session.Generation
}

type listener struct {
	ready chan struct{}
	calls int
	// idleUntil is when the stream closes, unless there are calls. A timer looks at it, so that calls need not reset one.
	idleUntil time.Time
	timer     *time.Timer
}

// Listen reads the GET stream of a call's upstream session, until some time after release has been called.
// ready is closed once that stream is open, or has been waited for long enough.
func (all *Listeners) Listen(c call.Call, at *registry.Endpoint, generation session.Generation) (ready <-chan struct{}, release func()) {
	key := listenerKey{c.Upstream.Session.ID(), generation}
	all.mu.Lock()
	defer all.mu.Unlock()
	l := all.open[key]
	if l == nil {
		l = all.start(key, c.Upstream, at)
	}
	l.calls++
	linger := lingerForLegacy
	if c.Client.Platform.Function || len(all.open) > maxLingering() {
		linger = 0
	} else if c.Client.Era == call.Modern {
		linger = lingerForModern
	}
	return l.ready, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		l.calls--
		l.idleUntil = time.Now().Add(linger)
		if linger == 0 {
			l.timer.Reset(0)
		}
	}
}

// start opens a stream in the background. all.mu must be held.
func (all *Listeners) start(key listenerKey, u call.Upstream, at *registry.Endpoint) *listener {
	l := &listener{ready: make(chan struct{})}
	ctx, cancel := all.Drain.Until(context.Background())
	stopWatching := u.Session.OnReplaced(key.generation, func() { cancel(nil) })
	l.timer = time.AfterFunc(lingerForLegacy, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if left := time.Until(l.idleUntil); l.calls > 0 || left > 0 {
			l.timer.Reset(min(max(left, time.Second), lingerForLegacy))
			return
		}
		cancel(nil)
		stopWatching()
		delete(all.open, key)
	})
	if all.open == nil {
		all.open = map[listenerKey]*listener{}
	}
	all.open[key] = l

	wait := streamWait
	if _, late := all.lateHeaders.Load(u.Name); late {
		wait /= 20 // no headers will come, so the GET only gets a head start
	}
	stopWaiting := sync.OnceFunc(func() { close(l.ready) })
	timeout := time.AfterFunc(wait, func() {
		all.lateHeaders.Store(u.Name, true)
		stopWaiting()
	})
	all.running.Go(func() {
		all.keepListening(ctx, u, at, func() {
			timeout.Stop()
			stopWaiting()
		})
	})
	return l
}

var errUnwanted = errors.New("the upstream has been changed or taken out of service")

// keepListening reopens the stream until ctx ends or the upstream rejects it. It calls tried after each attempt to open it.
func (all *Listeners) keepListening(ctx context.Context, u call.Upstream, at *registry.Endpoint, tried func()) {
	ctx, account := all.Registry.Memory.Open(ctx, string(u.Key))
	defer account.Close()
	client := at.Client(u.Credential)
	wanted := func() bool {
		current, err := all.Registry.Locate(ctx, u.Name, nil)
		return err == nil && current.Pool.Has(at) && current.Blocked() == nil
	}
	for failures := 0; ; failures++ {
		s, err := u.Session.Record().Upstream, errUnwanted
		var res *upstream.Response
		if wanted() && u.Reachable() {
			res, err = client.OpenStream(ctx, upstream.Request{Session: s.Session}, "")
		}
		tried()
		if res != nil {
			_, err = res.ReadFrames(func(frame upstream.Frame) error {
				if !wanted() {
					return errUnwanted
				}
				return all.handleStreamed(ctx, u, client, s, frame.Message)
			})
			res.Close()
		}
		if ctx.Err() == nil {
			u.Log.Debug("the upstream's GET stream has ended", "error", u.HideCredentials(err.Error()))
		}
		rejected := upstream.IsRejection(err) && upstream.AsError(err).Status != http.StatusConflict // 409 says that another instance has the stream
		if rejected || clock.Sleep(ctx, ReopenBackoff.Wait(failures)) != nil {
			return
		}
	}
}

// handleStreamed acts on one message from a stream that no client reads.
func (all *Listeners) handleStreamed(ctx context.Context, u call.Upstream, client upstream.Client, s session.UpstreamSession, message wire.Message) error {
	switch {
	case message.Kind == wire.Request:
		return client.Decline(ctx, s.Session, message)
	case message.Kind == wire.Response:
		all.Answers.Post(ctx, u, s.Generation, message)
	case message.Method.ListChanged() != "":
		u.Tracker.ListChanged(ctx)
	}
	return nil
}

// Wait returns once the gateway's own GET streams have closed, which they do when the drain begins.
func (all *Listeners) Wait() { all.running.Wait() }
