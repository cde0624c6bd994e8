package gateway

import (
	"context"
	"net/http"
	"sync"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// overhearFor is how long a stream of the gateway's own outlasts the last call that needs it.
const overhearFor = 4 * time.Second

// overhearing is the GET streams that an instance keeps on the sides for modern clients.
// Nothing says which client a question there is for, so it is declined, and its tool does not hang.
type overhearing struct {
	mu      sync.Mutex
	streams map[session.UpstreamSession]*overheard
	// mute holds the names of the upstreams that have kept a call waiting for their stream's headers.
	mute sync.Map
}

type overheard struct {
	open  chan struct{}
	calls int
	idle  *time.Timer
}

// overhear has a link's GET stream open until done is called.
func (g *Gateway) overhear(ctx context.Context, t *registry.Upstream, link session.UpstreamSession) (done func()) {
	if link.ID == "" {
		return func() {}
	}
	o := &g.overhearing
	o.mu.Lock()
	s := o.streams[link]
	if s == nil {
		s = g.startOverhearing(t, link)
	}
	s.calls++
	o.mu.Unlock()
	select {
	case <-s.open:
	case <-ctx.Done():
	}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		s.calls--
		s.idle.Reset(overhearFor)
	}
}

// startOverhearing must be called with the lock held.
func (g *Gateway) startOverhearing(t *registry.Upstream, link session.UpstreamSession) *overheard {
	o, s := &g.overhearing, &overheard{open: make(chan struct{})}
	ctx, cancel := context.WithCancel(g.draining)
	s.idle = time.AfterFunc(overhearFor, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if s.calls == 0 && o.streams[link] == s {
			cancel()
			delete(o.streams, link)
		}
	})
	o.streams[link] = s
	opened := sync.OnceFunc(func() { close(s.open) })
	// Some servers send no headers until they have an event. Once that is known, the request's head start has to do.
	wait := listenerWait
	if _, known := o.mute.Load(t.Name); known {
		wait /= 20
	}
	patience := time.AfterFunc(wait, func() {
		o.mute.Store(t.Name, true)
		opened()
	})
	answered := func() {
		patience.Stop()
		opened()
	}
	g.held.running.Go(func() {
		for failures := 0; ; failures++ {
			var err error
			if t.Reachable() {
				err = declineAll(ctx, t.Client(), link.Session, answered)
			}
			hopeless := upstream.IsRejection(err) && upstream.AsError(err).Status != http.StatusConflict // which says that another instance has it
			if answered(); hopeless || clock.Sleep(ctx, reopenBackoff.Wait(failures)) != nil {
				return
			}
		}
	})
	return s
}

func declineAll(ctx context.Context, client upstream.Client, side upstream.Session, opened func()) error {
	res, err := client.OpenStream(ctx, upstream.Request{Session: side}, "")
	if err != nil {
		return err
	}
	defer res.Close()
	opened()
	_, err = res.ReadFrames(client.Declining(ctx, side))
	return err
}
