// Package liveness finds out, after a call has failed, whether its endpoint is down or only that call was at fault.
package liveness

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// Result is what a probe has found.
type Result uint8

// The results. Unknown says that the gateway could not ask, as when it has no free descriptor.
const (
	Down Result = iota
	Alive
	Unknown
)

// Probe is how to ask an endpoint whether it serves requests.
type Probe struct {
	Client upstream.Client
	// Session is that of the call that has failed. It is zero if the call had none yet, and has only a version in the modern era.
	Session upstream.Session
	// Version is the revision to use for a new session, or "" for any.
	Version wire.Version
	// NoPing is set for a server that mishandles ping, and OneSession for one at which a new session would displace a client.
	NoPing, OneSession bool
	Timeout            time.Duration
}

// run asks in the call's session, and then in a new session, since the failed call may have left its session stuck.
func (p Probe) run(ctx context.Context) Result {
	ctx, cancel := upstream.WithTimeout(context.WithoutCancel(ctx), p.Timeout, "probe_timeout")
	defer cancel()
	hasSession := p.Session.Version != ""
	switch {
	case p.Session.Version.Modern(), p.OneSession && hasSession:
		return p.ask(ctx, p.Session)
	case p.OneSession:
		return Down
	case hasSession:
		brief, cancel := upstream.WithTimeout(ctx, p.Timeout/2, "probe_timeout")
		defer cancel()
		if result := p.ask(brief, p.Session); result != Down {
			return result
		}
	}
	handshake, err := p.Client.Connect(ctx, p.Version)
	defer p.Client.EndSession(ctx, handshake.Session)
	if err != nil || handshake.Version.Modern() {
		return resultOf(err)
	}
	return p.ask(ctx, handshake.Session)
}

func (p Probe) ask(ctx context.Context, session upstream.Session) Result {
	method := wire.Ping
	if p.NoPing {
		method = wire.ListTools
	} else if session.Version.Modern() {
		method = wire.Discover
	}
	_, err := p.Client.Call(ctx, session, method, "{}")
	return resultOf(err)
}

func resultOf(err error) Result {
	e := upstream.AsError(err)
	switch {
	case e != nil && e.CausedByGateway():
		return Unknown
	case breaker.Blames(err):
		return Down
	default:
		return Alive
	}
}

// Prober makes one probe of an endpoint at a time, which all failed calls share. The zero value is ready for use.
type Prober struct {
	mu     sync.Mutex
	latest *sharedProbe
}

type sharedProbe struct {
	began  time.Time
	done   chan struct{}
	result Result
	// ended is guarded by the prober's lock.
	ended bool
}

// Since returns the result of a probe that began at or after the given time, and starts such a probe if there is none.
// An earlier probe that is still running counts if it finds the endpoint down.
func (pr *Prober) Since(ctx context.Context, since time.Time, now func() time.Time, p Probe) Result {
	for {
		shared, isNew := pr.join(since, now)
		if isNew {
			pr.finish(shared, p.run(ctx))
		}
		<-shared.done
		if isNew || shared.result == Down || !shared.began.Before(since) {
			return shared.result
		}
	}
}

func (pr *Prober) join(since time.Time, now func() time.Time) (_ *sharedProbe, isNew bool) {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	isNew = pr.latest == nil || (pr.latest.ended && pr.latest.began.Before(since))
	if isNew {
		pr.latest = &sharedProbe{began: now(), done: make(chan struct{})}
	}
	return pr.latest, isNew
}

func (pr *Prober) finish(shared *sharedProbe, result Result) {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	shared.result, shared.ended = result, true
	close(shared.done)
}
