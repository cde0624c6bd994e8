package bridge

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// briefIdle is how long a process is kept while no client needs it yet. That applies to a process that
// was started to find the era, and to a modern server that has only been asked for its listings.
const briefIdle = 5 * time.Second

// opener starts sessions, and learns the server's era from their handshakes. A legacy
// server gets a session for each initialize. All requests to a modern server share one.
//
// A modern request can arrive before the era is known. The opener then makes the handshake
// that would follow its refusal, and keeps that session for it, so the server starts only once.
type opener struct {
	pool *pool
	log  *slog.Logger

	mu      sync.Mutex
	backend Backend
	era     serverEra
	// current is the opening that modern requests wait for, or nil.
	current *opening
}

// opening is a session with its handshake. The opener's lock guards its fields.
type opening struct {
	session    *session
	initialize wire.Message
	// done is closed once outcome is set.
	done chan struct{}
	outcome
	// spare is set while no client's initialize has claimed the opening.
	spare bool
	// waiters counts the requests that wait for done, and waitedAt is when the last of them stopped.
	waiters  int
	waitedAt time.Time
}

func (o *opening) isDone() bool { return isClosed(o.done) }

// mayServeModern reports whether the opening is, or may still become, a modern server's session. o may be nil.
func (o *opening) mayServeModern() bool {
	if o == nil || o.session.ctx.Err() != nil {
		return false
	}
	return !o.isDone() || o.era == modernEra
}

// use sets the backend of later sessions.
func (p *opener) use(backend Backend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backend = backend
}

func (p *opener) currentBackend() Backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.backend
}

// restart retires every session, and returns a function that reports whether they are all gone.
func (p *opener) restart() (gone func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.era == legacyEra {
		p.era = unknownEra
	}
	if p.current != nil && p.current.isDone() && p.current.era != modernEra {
		p.current = nil
	}
	return p.pool.retireAll()
}

// forInitialize returns the outcome of a client's handshake. The session is the client's if it has opened and is legacy.
func (p *opener) forInitialize(ctx context.Context, request wire.Message) (*session, outcome) {
	if session, shared := p.runningModern(ctx); shared.era == modernEra {
		return session, shared
	}
	o := p.claim(ctx, request)
	result := p.await(ctx, o)
	if result.err == nil {
		return o.session, result
	}
	p.mu.Lock()
	o.spare = true
	if o.waiters == 0 && o.era != modernEra {
		p.discard(o)
	}
	rival, mayBeModern := p.current, p.era != legacyEra
	p.mu.Unlock()
	// A modern server that takes a lock fails to start while another request is starting it, so wait for that request's opening.
	if !mayBeModern || rival == o || !rival.mayServeModern() {
		return nil, result
	}
	if shared := p.await(ctx, rival); shared.era == modernEra {
		return rival.session, shared
	}
	return nil, result
}

// isModern reports whether the server is known or configured to be modern. p.mu must be held.
func (p *opener) isModern() bool { return p.era == modernEra || p.backend.Protocol.Modern() }

// runningModern waits for the session of a server that is known to be modern, if there is one.
func (p *opener) runningModern(ctx context.Context) (*session, outcome) {
	p.mu.Lock()
	o, isModern := p.current, p.isModern()
	p.mu.Unlock()
	if !isModern || !o.mayServeModern() {
		return nil, outcome{}
	}
	return o.session, p.await(ctx, o)
}

// claim returns the spare opening if it has made the same handshake, and otherwise a new one.
func (p *opener) claim(ctx context.Context, request wire.Message) *opening {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o := p.current; o != nil && o.spare && o.era != modernEra {
		hasDied := o.opened() && o.session.ctx.Err() != nil
		if sameHandshake(o.initialize, request) && !hasDied {
			o.spare = false
			return o
		}
		if o.waiters == 0 || o.isDone() {
			p.discard(o)
		}
	}
	return p.start(ctx, request)
}

// forModern returns the session that serves a modern request. It fails with errInitializeFirst unless the server is modern.
func (p *opener) forModern(ctx context.Context, request wire.Message) (*session, error) {
	p.mu.Lock()
	wasModern := p.isModern()
	if !wasModern && (p.era == legacyEra || p.backend.Protocol != "") {
		p.mu.Unlock()
		return nil, errInitializeFirst
	}
	o := p.current
	// A spare opening is kept even if it has failed. The initialize that follows gets its error, without starting the server again.
	awaitsClaim := o != nil && o.spare && !wasModern
	if !o.mayServeModern() && !awaitsClaim {
		o = p.start(ctx, likelyInitialize(request))
		o.spare = true
	}
	p.mu.Unlock()

	result := p.await(ctx, o)
	_, refused := errors.AsType[*httpError](result.err)
	switch {
	case result.era == modernEra:
		return o.session, nil
	case refused, errors.Is(result.err, errSuperseded), result.err != nil && wasModern:
		return nil, result.err
	default:
		return nil, errInitializeFirst
	}
}

// await waits for an opening. A spare one is discarded soon after the last wait for it has ended.
func (p *opener) await(ctx context.Context, o *opening) outcome {
	if o.isDone() {
		return o.outcome
	}
	p.mu.Lock()
	o.waiters++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		o.waiters--
		o.waitedAt = time.Now()
		time.AfterFunc(briefIdle, func() { p.discardIfUnwanted(o) })
	}()
	select {
	case <-o.done:
		return o.outcome
	case <-ctx.Done():
		return outcome{err: context.Cause(ctx)}
	}
}

func (p *opener) discardIfUnwanted(o *opening) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unwatched := o.waiters == 0 && time.Since(o.waitedAt) >= briefIdle
	if o.spare && unwatched && o.era != modernEra {
		p.discard(o)
	}
}

// discard ends an opening that no client uses. p.mu must be held.
func (p *opener) discard(o *opening) {
	o.session.end(errEnded)
	if p.current == o {
		p.current = nil
	}
}

// start begins an opening, which can outlive the request of ctx. p.mu must be held.
func (p *opener) start(ctx context.Context, initialize wire.Message) *opening {
	o := &opening{session: newSession(audienceOf(initialize), p.log), initialize: initialize, done: make(chan struct{})}
	if !p.current.mayServeModern() {
		p.current = o
	}
	go func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(o.session.ctx, cancel)()
		p.finish(o, p.open(ctx, o))
	}()
	return o
}

func (p *opener) open(ctx context.Context, o *opening) outcome {
	s := o.session
	if err := p.pool.add(ctx, s); err != nil {
		s.end(err)
		return outcome{err: err}
	}
	p.mu.Lock()
	backend, expected := p.backend, p.era // read after the wait, during which the config may have changed
	p.mu.Unlock()
	if err := s.connect(ctx, backend, func() { p.pool.remove(s) }); err != nil {
		p.log.Warn("cannot reach the server behind the bridge", "error", err)
		return outcome{err: err}
	}
	// From here on the end of the session ends the handshake, and gives the cause.
	return s.handshake(context.WithoutCancel(ctx), o.initialize, expected)
}

func (p *opener) finish(o *opening, result outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer close(o.done)
	o.outcome = result
	if errors.Is(context.Cause(o.session.ctx), errSuperseded) {
		o.outcome = outcome{err: errSuperseded}
		p.discard(o)
		return
	}
	if result.era != unknownEra && !o.session.status().retiring {
		p.era = result.era
	}
	if result.era != modernEra {
		return
	}
	if other := p.current; other != o && other.mayServeModern() && other.isDone() {
		o.session.end(errEnded) // two clients have made first contact at once
		return
	}
	p.current, o.spare = o, false
	go o.session.endIfOnlyListed()
}
