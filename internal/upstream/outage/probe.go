package outage

import (
	"context"
	"errors"
	"net/http/httptrace"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	// These are the times from one probe of an endpoint to the next, on each instance.
	probeEvery        = 150 * time.Millisecond
	probeOverdueEvery = 5 * time.Second
	// thoroughEvery makes every seventh probe a thorough one.
	thoroughEvery = 7
	// connectWithin ends a probe of an address that drops packets, so that the next probe need not wait for TCP's retries.
	connectWithin = 2 * time.Second
	// confirmWithin bounds what Confirm adds to a failing call.
	confirmWithin = 3 * time.Second
)

// Probe is how to ask whether an endpoint is there.
type Probe struct {
	Client upstream.Client
	// Version is the revision that the upstream is known to speak, or "".
	Version wire.Version
	// Timeout bounds the whole probe, unless it is zero.
	Timeout time.Duration
}

// unknownSession is the id with which a legacy server is pinged. Without one, some servers would open a session and never end it.
const unknownSession = "breakwater-probe"

var errNoConnection = errors.New("no connection")

// depth is how far a probe goes when its ping fails.
type depth uint8

const (
	// quick believes the ping.
	quick depth = iota
	// thorough goes on to a handshake, since some servers refuse an unknown session in the way that a balancer would.
	thorough
)

// ask returns the error of a request, for isThere.
//
// It prefers a ping, which is harmless, while a handshake may displace a client's session.
// A bridge always gets a handshake, because it answers a ping even for a server that is not there.
func (p Probe) ask(ctx context.Context, d depth) error {
	ctx, cancel := upstream.WithTimeout(ctx, p.Timeout, "connect_timeout")
	defer cancel()
	connecting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	timer := time.AfterFunc(connectWithin, func() { stop(errNoConnection) })
	defer timer.Stop()
	connecting = httptrace.WithClientTrace(connecting, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { timer.Stop() }})

	if p.Version.Legacy() && !p.Client.IsBridge() {
		_, err := p.Client.Call(connecting, upstream.Session{ID: unknownSession, Version: p.Version}, wire.Ping, "")
		if isThere(err) || d == quick || upstream.AsError(err).NoServer() {
			return err
		}
	}
	handshake, err := p.Client.Connect(connecting, p.Version)
	p.Client.EndSession(ctx, handshake.Session)
	return err
}

// isThere reports whether the server has answered. Any answer but a balancer's shows that it is there, even a refusal.
func isThere(err error) bool {
	e := upstream.AsError(err)
	if e == nil {
		return true
	}
	return !e.MayBeGone() && e.Fault != upstream.Timeout && !e.CausedByGateway()
}

// Confirm reports whether the endpoint has gone, after a failure that may also have been that of one request.
// It first tries a client's session, which may be zero, since some servers refuse a second session in the way that a balancer would.
func (w *Watch) Confirm(ctx context.Context, p Probe, clientSession upstream.Session) bool {
	probed := w.shared.DoChan("confirm", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmWithin)
		defer cancel()
		if clientSession.ID != "" && p.Client.Knows(ctx, clientSession) {
			return false, nil
		}
		err := p.ask(ctx, thorough)
		gone := !isThere(err) && upstream.AsError(err).Fault != upstream.NoDescriptor
		return gone && ctx.Err() == nil, nil // a server that is only slow has not gone
	})
	select {
	case result := <-probed:
		gone, _ := result.Val.(bool)
		return gone
	case <-ctx.Done():
		return false
	}
}

// ProbeIsDue reports whether the endpoint has an outage, and it is time to look for it again. If so, the caller must call Look.
func (w *Watch) ProbeIsDue() bool {
	o, interval := w.Current(), probeEvery
	if o.Since.IsZero() {
		return false
	}
	if !o.Holding(w.Now()) {
		interval = probeOverdueEvery
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.probing || time.Since(w.probedAt) < interval {
		return false
	}
	w.probing, w.probedAt = true, time.Now()
	w.probes++
	return true
}

// Look probes the endpoint, and ends its outage if it answers.
func (w *Watch) Look(ctx context.Context, p Probe) {
	o, began, d := w.Current(), w.Now(), quick
	if w.probes%thoroughEvery == 0 { // no lock is needed, since the count does not change while w.probing is set
		d = thorough
	}
	if !o.Since.IsZero() {
		if err := p.ask(ctx, d); isThere(err) {
			w.back(ctx, o, began)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.probing = false
}
