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

// retryWaits come before a check's second and third try.
var retryWaits = [...]time.Duration{500 * time.Millisecond, time.Second}

// probe is the part of a check that talks to the upstream.
type probe struct {
	target *registry.Upstream
	record state.Record
	// known is the catalogue so far, if the probe is to list the upstream.
	known *catalogue.Catalogue
	// advance reports an in-progress state.
	advance func(state.Connection)

	side     upstream.Session
	greeting upstream.Handshake
	latency  time.Duration
	// opened is set once side is a new session, and listed once the listing is whole.
	opened bool
	listed *catalogue.Catalogue
	// unlisted is why one of the lesser listings stays as it was.
	unlisted *upstream.Error
	// reached is set once a try has found the upstream alive.
	reached bool
	// patient is set once a try has begun something that has more time than probe_timeout.
	patient bool
}

// run makes the check, and tries twice more after a fault that may pass.
func (p *probe) run(ctx context.Context, sleep func(context.Context, time.Duration) error) error {
	for try := 0; ; try++ {
		p.patient, p.reached, p.unlisted = false, false, nil
		err := p.try(ctx)
		e := upstream.AsError(err)
		// First contact has retries of its own.
		if e == nil || !p.record.Contacted || try == len(retryWaits) || !e.Transient() && (e.Fault != upstream.Timeout || p.patient) {
			return err
		}
		if sleep(ctx, retryWaits[try]) != nil {
			return upstream.Interrupted(ctx, false)
		}
	}
}

func (p *probe) try(ctx context.Context) error {
	p.advance(state.Connecting)
	if signIn := p.target.Credential.SignIn; signIn != nil && signIn.Lacking() {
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

// reach finds the upstream alive, over the stored session or else over a new one.
func (p *probe) reach(ctx context.Context) error {
	pinned := p.target.Protocol
	usable := p.side.Version != "" && (pinned == "" || pinned.Modern() == p.side.Version.Modern())
	if !p.opened && (!usable || p.known != nil && p.known.Revision == "") {
		return p.connect(ctx)
	}
	// Even where a new session is wanted, this finds a hung upstream sooner than a handshake would.
	err := p.alive(ctx)
	switch e := upstream.AsError(err); {
	case !p.record.Contacted && (e == nil || e.Fault != upstream.Timeout):
		return p.connect(ctx)
	case e == nil || p.opened:
		return err
	case e.Fault == upstream.Rejected, e.Fault == upstream.WrongAddress, e.Fault == upstream.Unauthorized && p.side.ID != "":
		return p.connect(ctx) // it has lost the session, or is another server by now
	case e.MayHaveRun() && p.side.ID != "" && (p.record.Failures > 0 || !p.record.Contacted) && p.answersStrangers(ctx):
		return p.connect(ctx) // only the session is stuck
	default:
		return err
	}
}

// alive makes the liveness request of the upstream's era. Any JSON-RPC answer to a ping will do.
func (p *probe) alive(ctx context.Context) (err error) {
	ctx, cancel := upstream.WithTimeout(ctx, p.target.ProbeTimeout, "probe_timeout")
	defer cancel()
	defer p.time()()
	if p.side.Version.Modern() {
		p.greeting, err = p.target.Client().Discover(ctx)
	} else {
		_, err = p.target.Client().Call(ctx, p.side, wire.Ping, "")
	}
	return err
}

func (p *probe) answersStrangers(ctx context.Context) bool {
	ctx, cancel := upstream.WithTimeout(ctx, p.target.ProbeTimeout, "probe_timeout")
	defer cancel()
	_, err := p.target.Client().Discover(ctx)
	e := upstream.AsError(err)
	return e == nil || e.Fault == upstream.Rejected || e.Fault == upstream.WrongAddress
}

// connect finds the upstream's era and shakes hands.
func (p *probe) connect(ctx context.Context) error {
	ctx, cancel := upstream.WithTimeout(ctx, p.target.ConnectTimeout, "connect_timeout")
	defer cancel()
	defer p.time()()
	p.patient = true
	greeting, err := p.target.Client().Connect(ctx, p.target.Protocol, p.record.Failures > 0)
	if err != nil {
		p.target.Client().EndSession(ctx, greeting.Session)
		return err
	}
	p.side, p.greeting, p.opened = greeting.Session, greeting, true
	return nil
}

func (p *probe) time() (stop func()) {
	began := time.Now()
	return func() { p.latency = time.Since(began) }
}

// list walks each listing that the upstream offers. Only the tools have to be
// had: another listing that fails stays as it was.
func (p *probe) list(ctx context.Context) error {
	p.patient = true
	greeting, lists := p.greeting, map[catalogue.Kind]string{}
	if greeting.Result == "" {
		greeting = upstream.Handshake{Session: p.side, Result: p.known.Handshake}
	}
	for _, kind := range catalogue.Kinds() {
		if lists[kind] = "[]"; !greeting.Offers(kind.Capability()) {
			continue
		}
		list, err := p.walk(ctx, kind)
		switch e := upstream.AsError(err); {
		case e == nil:
			lists[kind] = list
		case kind == catalogue.Tools, ctx.Err() != nil, e.RetryAfter > 0:
			return err
		default:
			if p.unlisted = e; p.known != nil {
				lists[kind] = string(p.known.List(kind))
			}
		}
	}
	name, version := greeting.Server()
	p.listed = catalogue.New(catalogue.Server{Protocol: p.side.Version, Name: name, Version: version}, greeting.Result, lists)
	return nil
}

func (p *probe) walk(ctx context.Context, kind catalogue.Kind) (string, error) {
	ctx, cancel := upstream.WithTimeout(ctx, p.target.ListTimeout, "list_timeout")
	defer cancel()
	return catalogue.FetchAll(kind, func(method wire.Method, params string) (wire.Message, error) {
		answer, err := p.target.Client().Call(ctx, p.side, method, params)
		if e := upstream.AsError(err); e != nil {
			named := *e
			named.Description += ", for " + string(method)
			return answer, &named
		}
		return answer, nil
	})
}
