package health

import (
	"context"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// retryWaits are the waits before the second and third try of a liveness request.
var retryWaits = [...]time.Duration{500 * time.Millisecond, time.Second}

// probe is the part of a check that talks to the upstream. It asks whether a client could use the upstream now.
type probe struct {
	u        *registry.Upstream
	endpoint *registry.Endpoint
	// status has the record and the session of that endpoint.
	status state.Status
	// known is the stored catalogue. It is nil unless a listing is due.
	known *catalogue.Catalogue
	// advance reports an in-progress state.
	advance func(state.Connection)
	sleep   func(context.Context, time.Duration) error

	session   upstream.Session
	handshake upstream.Handshake
	habits    state.Habits
	// latency is how long the liveness request or the handshake took, and quickest how long the quickest step did.
	latency, quickest time.Duration
	// opened is set if session is new, and listed once the upstream has been listed.
	opened bool
	listed *catalogue.Catalogue
	// listError is why a list other than the tools could not be updated.
	listError *upstream.Error
	// reached is set once the upstream has been found alive, and gone if it seems to have gone away for its clients too.
	reached, gone bool
}

func (p *probe) client() upstream.Client { return p.endpoint.Client(p.u.Credentials.Operator) }

func (p *probe) run(ctx context.Context) error {
	if err := p.reachServer(ctx); err != nil {
		return err
	}
	return p.listIfDue(ctx)
}

// reachServer finds a session in which the upstream answers. If there is none, it notes whether the upstream has gone away.
func (p *probe) reachServer(ctx context.Context) error {
	p.advance(state.Connecting)
	if signIn := p.u.Credentials.SignIn; signIn != nil && signIn.NeedsToken() {
		p.advance(state.Authenticating)
	}
	p.habits = p.status.Record.Habits
	p.habits.Borrowed = false
	if err := p.findSession(ctx); err != nil {
		p.gone = p.u.HoldTimeout > 0 && p.isGone(ctx, upstream.AsError(err))
		return err
	}
	if p.status.HandedOver() && !p.opened {
		p.habits.Borrowed = true
	}
	p.reached = true
	return nil
}

// isGone reports whether an error, which may be nil, means that the upstream has gone away for its clients too.
func (p *probe) isGone(ctx context.Context, e *upstream.Error) bool {
	switch {
	case e == nil:
		return false
	case e.NoServer():
		return true
	default:
		return e.MayBeGone() && !p.isOpen(ctx, p.u.Tracker.ClientSession())
	}
}

// listIfDue lists the upstream if a listing is due, or if the session is new.
func (p *probe) listIfDue(ctx context.Context) error {
	p.advance(state.Discovering)
	if p.known == nil && !p.opened {
		return nil
	}
	err := p.withRetries(ctx, p.list)
	if p.opened || !mayHaveLostSession(err) {
		return err
	}
	// Some servers answer ping in any session, even one that they have lost.
	if p.connectOrBorrow(ctx) != nil {
		return err
	}
	return p.withRetries(ctx, p.list)
}

// list lists the upstream in the probe's session.
func (p *probe) list(ctx context.Context) (err error) {
	l := lister{
		upstream: p.u, client: p.client(), session: p.session, handshake: p.handshake, known: p.known,
		hadTools: p.status.Catalogue.Counts[catalogue.Tools] > 0, onPage: func(began time.Time) { p.took(began) },
	}
	p.listed, p.listError, err = l.list(ctx)
	return err
}

// mayHaveLostSession reports whether a request that failed with err might work in a new session.
func mayHaveLostSession(err error) bool {
	e := upstream.AsError(err)
	return e != nil && (upstream.RefusalOf(e) != upstream.Refusal{} || e.Fault == upstream.Rejected || e.Fault == upstream.Malformed)
}

// withRetries tries twice more after a transient fault. The scheduler retries a failed first contact.
func (p *probe) withRetries(ctx context.Context, step func(context.Context) error) error {
	for try := 0; ; try++ {
		err := step(ctx)
		if e := upstream.AsError(err); e == nil || !e.Transient() || !p.status.Record.Contacted || try == len(retryWaits) {
			return err
		}
		if p.sleep(ctx, retryWaits[try]) != nil {
			return upstream.Interrupted(ctx, false)
		}
	}
}

// findSession checks that the upstream is alive, in the stored session if possible and otherwise in a new one.
func (p *probe) findSession(ctx context.Context) error {
	stored, record := p.status.CheckSession, p.status.Record
	pinned := p.u.Protocol
	usable := stored.Version != "" && !record.SessionEnded && (pinned == "" || pinned.Modern() == stored.Version.Modern())
	neverListed := p.known != nil && p.known.Revision == ""
	if !usable || neverListed {
		return p.withRetries(ctx, p.connectOrBorrow)
	}
	// Even if a new session is needed, a ping detects a hung upstream sooner than a handshake does.
	err := p.testSession(ctx, stored)
	switch e := upstream.AsError(err); {
	case e == nil && !record.Contacted: // after a restart, the handshake has to be made again
		if err := p.connect(ctx, pinned); !upstream.IsRejection(err) {
			return err
		}
		return nil // the upstream allows no second session
	case e == nil:
		return nil
	case e.Fault == upstream.Timeout && stored.ID != "" && (record.Failures > 0 || !record.Contacted):
		return p.replaceStuckSession(ctx, err)
	case mayHaveLostSession(err): // or the upstream has been replaced
		return p.replaceLostSession(ctx)
	default:
		return err
	}
}

// replaceLostSession opens a session, and finds out whether the upstream ends a client's session whenever another is opened.
func (p *probe) replaceLostSession(ctx context.Context) error {
	clients := p.u.Tracker.ClientSession()
	inUse := !p.status.OneSession && p.u.SessionMode != config.Shared && p.isOpen(ctx, clients)
	if err := p.connectOrBorrow(ctx); err != nil {
		return err
	}
	if !inUse || !p.opened || p.isOpen(ctx, clients) {
		return nil
	}
	// The client's session has ended, but the client may just have left. So the check opens a second session, and sees whether its first survives.
	first := p.session
	if p.connect(ctx, first.Version) != nil {
		return nil //nolint:nilerr // the first session has worked
	}
	if p.isOpen(ctx, first) {
		p.client().EndSession(ctx, first)
	} else {
		p.u.Tracker.AllowsOneSession(ctx, upstream.Session{})
	}
	return nil
}

// isOpen reports whether the upstream knows a session, which may be zero.
func (p *probe) isOpen(ctx context.Context, s upstream.Session) bool {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ProbeTimeout, "probe_timeout")
	defer cancel()
	return s.ID != "" && p.client().Knows(ctx, s)
}

// replaceStuckSession opens a session within probe_timeout. If that fails too, it returns stuck, the error of the old session.
func (p *probe) replaceStuckSession(ctx context.Context, stuck error) error {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ProbeTimeout, "probe_timeout")
	defer cancel()
	if p.connect(ctx, p.status.CheckSession.Version) != nil {
		return stuck
	}
	return nil
}

// connectOrBorrow opens a session. If a client has the only one that the upstream allows, the check uses the client's.
func (p *probe) connectOrBorrow(ctx context.Context) error {
	if p.status.OneSession && p.borrow(ctx) {
		return nil
	}
	err := p.connect(ctx, p.u.Protocol)
	if upstream.MayBeFull(err) && p.borrow(ctx) {
		return nil
	}
	if upstream.MayTakeOneHandshake(err) && !p.u.Protocol.Modern() {
		explained := *upstream.AsError(err)
		explained.Description += " (if it accepts only one handshake for as long as it runs, restart the server itself)"
		return &explained
	}
	return err
}

// borrow makes the latest session of a client the probe's, and reports whether that session works.
func (p *probe) borrow(ctx context.Context) bool {
	clients := p.u.Tracker.ClientSession()
	p.habits.Borrowed = clients.Version != "" && p.u.SessionMode != config.Shared && p.testSessionOnce(ctx, clients) == nil
	return p.habits.Borrowed
}

// connect detects the upstream's era, unless a revision is given, and makes the handshake.
func (p *probe) connect(ctx context.Context, version wire.Version) error {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ConnectTimeout, "connect_timeout")
	defer cancel()
	began := time.Now()
	handshake, err := p.client().Connect(ctx, version)
	if err != nil {
		p.client().EndSession(ctx, handshake.Session)
		return err
	}
	p.latency = p.took(began)
	p.session, p.handshake, p.opened = handshake.Session, handshake, true
	p.habits = state.Habits{Process: handshake.StartedProcess}
	return nil
}

// took returns how long a step that has succeeded took, and keeps the shortest such time for slow.
func (p *probe) took(began time.Time) time.Duration {
	took := time.Since(began)
	if p.quickest == 0 || took < p.quickest {
		p.quickest = took
	}
	return took
}

// observations returns what a probe that has passed has learned.
func (p *probe) observations() observations {
	habits := p.habits
	habits.AnswersOnStream = habits.AnswersOnStream || p.endpoint.Transport.AnswersOnStream()
	return observations{latency: p.latency, slow: p.slow(), habits: habits, listed: p.listed}
}

// slow reports whether every step of the check took longer than probe_timeout. One step may be slow for reasons of its own, such as a process that starts.
func (p *probe) slow() bool { return p.u.ProbeTimeout > 0 && p.quickest > p.u.ProbeTimeout }
