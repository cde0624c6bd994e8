package health

import (
	"context"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// retryWaits are the waits before a check's second and third try.
var retryWaits = [...]time.Duration{500 * time.Millisecond, time.Second}

// probe is the part of a check that talks to the upstream.
type probe struct {
	u      *registry.Upstream
	record state.Record
	// known is the stored catalogue. It is nil unless a listing is due.
	known *catalogue.Catalogue
	// advance reports an in-progress state.
	advance func(state.Connection)

	session   upstream.Session
	handshake upstream.Handshake
	latency   time.Duration
	// opened is set if session is new, and listed once the upstream has been listed.
	opened bool
	listed *catalogue.Catalogue
	// listError is why a list other than the tools could not be updated.
	listError *upstream.Error
	// reached is set once a try has found the upstream alive.
	reached bool
	// slowStep is set once a try has begun a handshake or a listing, which may take longer than probe_timeout.
	slowStep bool
}

// run probes the upstream, and tries twice more after a transient fault.
func (p *probe) run(ctx context.Context, sleep func(context.Context, time.Duration) error) error {
	for try := 0; ; try++ {
		p.slowStep, p.reached, p.listError = false, false, nil
		err := p.try(ctx)
		e := upstream.AsError(err)
		transient := e != nil && (e.Transient() || e.Fault == upstream.Timeout && !p.slowStep)
		// The scheduler retries a failed first contact.
		if !transient || !p.record.Contacted || try == len(retryWaits) {
			return err
		}
		if sleep(ctx, retryWaits[try]) != nil {
			return upstream.Interrupted(ctx, false)
		}
	}
}

func (p *probe) try(ctx context.Context) error {
	p.advance(state.Connecting)
	if signIn := p.u.Credential.SignIn; signIn != nil && signIn.NeedsToken() {
		p.advance(state.Authenticating)
	}
	if err := p.reach(ctx); err != nil {
		return err
	}
	p.reached = true
	p.advance(state.Discovering)
	if p.known == nil && !p.opened {
		return nil
	}
	return p.list(ctx)
}

// reach checks that the upstream is alive, on the stored session if possible and otherwise on a new one.
func (p *probe) reach(ctx context.Context) error {
	pinned := p.u.Protocol
	usable := p.session.Version != "" && (pinned == "" || pinned.Modern() == p.session.Version.Modern())
	neverListed := p.known != nil && p.known.Revision == ""
	if !p.opened && (!usable || neverListed) {
		return p.connect(ctx)
	}
	// Even if a new session is needed, a ping detects a hung upstream sooner than a handshake does.
	err := p.ping(ctx)
	e, hasSession := upstream.AsError(err), p.session.ID != ""
	failedBefore := p.record.Failures > 0 || !p.record.Contacted
	switch {
	case !p.record.Contacted && (e == nil || e.Fault != upstream.Timeout):
		return p.connect(ctx)
	case e == nil || p.opened:
		return err
	case e.Fault == upstream.Rejected, e.Fault == upstream.WrongAddress, e.Fault == upstream.Unauthorized && hasSession:
		return p.connect(ctx) // the upstream has lost the session, or has been replaced
	case e.MayHaveRun() && hasSession && failedBefore && p.answersWithoutSession(ctx):
		return p.connect(ctx) // only the session is stuck
	}
	return err
}

// ping sends the liveness request of the upstream's era. Any JSON-RPC answer to a ping counts as alive.
func (p *probe) ping(ctx context.Context) (err error) {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ProbeTimeout, "probe_timeout")
	defer cancel()
	defer p.measureLatency()()
	if p.session.Version.Modern() {
		p.handshake, err = p.u.Client().Discover(ctx)
	} else {
		_, err = p.u.Client().Call(ctx, p.session, wire.Ping, "")
	}
	return err
}

func (p *probe) answersWithoutSession(ctx context.Context) bool {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ProbeTimeout, "probe_timeout")
	defer cancel()
	_, err := p.u.Client().Discover(ctx)
	e := upstream.AsError(err)
	return e == nil || e.Fault == upstream.Rejected || e.Fault == upstream.WrongAddress
}

// connect detects the upstream's era and makes the handshake.
func (p *probe) connect(ctx context.Context) error {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ConnectTimeout, "connect_timeout")
	defer cancel()
	defer p.measureLatency()()
	p.slowStep = true
	handshake, err := p.u.Client().Connect(ctx, p.u.Protocol, p.record.Failures > 0)
	if err != nil {
		p.u.Client().EndSession(ctx, handshake.Session)
		return err
	}
	p.session, p.handshake, p.opened = handshake.Session, handshake, true
	return nil
}

func (p *probe) measureLatency() (stop func()) {
	began := time.Now()
	return func() { p.latency = time.Since(began) }
}

// list fetches each list that the upstream offers. Only the tools are required:
// any other list that fails keeps its stored content.
func (p *probe) list(ctx context.Context) error {
	p.slowStep = true
	handshake, lists := p.handshake, map[catalogue.Kind]string{}
	if handshake.Result == "" {
		handshake = upstream.Handshake{Session: p.session, Result: p.known.Handshake}
	}
	for _, kind := range catalogue.Kinds() {
		lists[kind] = "[]"
		if !handshake.Offers(kind.Capability()) {
			continue
		}
		list, err := p.fetchList(ctx, kind)
		switch e := upstream.AsError(err); {
		case e == nil:
			lists[kind] = list
		case kind == catalogue.Tools, ctx.Err() != nil, e.RetryAfter > 0:
			return err
		default:
			p.listError = e
			if p.known != nil {
				lists[kind] = string(p.known.List(kind))
			}
		}
	}
	name, version := handshake.Server()
	p.listed = catalogue.New(catalogue.Server{Protocol: p.session.Version, Name: name, Version: version}, handshake.Result, lists)
	return nil
}

func (p *probe) fetchList(ctx context.Context, kind catalogue.Kind) (string, error) {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ListTimeout, "list_timeout")
	defer cancel()
	return catalogue.FetchAll(kind, func(method wire.Method, params string) (wire.Message, error) {
		answer, err := p.u.Client().Call(ctx, p.session, method, params)
		if e := upstream.AsError(err); e != nil {
			named := *e
			named.Description += ", for " + string(method)
			return answer, &named
		}
		return answer, nil
	})
}
