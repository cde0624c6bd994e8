// Package forward is the last layer. It gets a message that already has its upstream's era and tool names, and delivers it:
//
//	pick    an endpoint                             forward.go
//	admit   ask the admin state and the circuit     admission.go
//	send    and heal the session, and send again    send.go, retry.go, lostsession.go
//	relay   pass on what comes back                 relay.go
//	report  tell the circuit and the client         blame.go, admission.go, failure.go
//
// timeout.go ends a call that takes too long, and cancel.go one that nobody waits for. outage.go detects
// that an endpoint is restarting, and reset.go tells a client that its upstream session has been replaced.
package forward

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// Layer sends calls to their upstreams.
type Layer struct {
	Registry  *registry.Registry
	Sessions  *upstreamsession.Manager
	Listeners *upstreamsession.Listeners
	Drain     *platform.Drain
	Now       func() time.Time
}

// pick returns where a call is sent. If the dispatch layer has not chosen an endpoint, the session decides.
func pick(c call.Call, s upstream.Session) *registry.Endpoint {
	if c.Upstream.Endpoint == nil {
		return c.Upstream.Pool.EndpointFor(s)
	}
	return c.Upstream.Endpoint
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	switch {
	case c.OpensSession():
		return l.initialize(ctx, w, c)
	case c.Message.Method == wire.Listen:
		return l.subscribe(ctx, w, c)
	case c.FollowsUp() && c.Upstream.Session != nil:
		x := l.newExchange(w, c)
		return x.run(ctx, followUp{x}.send)
	default:
		x := l.newExchange(w, c)
		return x.run(ctx, x.sendWithRetries)
	}
}

// subscribe forwards subscriptions/listen. That request never ends by itself, so
// the gateway ends it on shutdown, and when the caller may no longer use the upstream.
func (l *Layer) subscribe(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	ctx, cancel := l.Drain.Until(ctx)
	defer cancel(nil)
	defer clock.Every(call.RecheckEvery, func() {
		if err := c.Recheck(ctx, l.Registry); err != nil {
			cancel(err)
		}
	})()
	x := l.newExchange(w, c)
	return x.run(ctx, x.sendWithRetries)
}

// Handshake opens a session of the gateway's own and ends it again. It counts as c's attempt to reach the upstream.
func (l *Layer) Handshake(ctx context.Context, c call.Call) (handshake upstream.Handshake, err error) {
	x := l.newExchange(call.MessageWriter{}, c)
	err = x.run(ctx, func(ctx context.Context) (err error) {
		handshake, err = x.client.Connect(ctx, c.Upstream.Version())
		x.client.EndSession(ctx, handshake.Session)
		if err == nil {
			x.admission.ticket.Succeed(ctx)
		}
		return err
	})
	return handshake, err
}

// exchange is the state of one call, from its admission to its report.
type exchange struct {
	layer    *Layer
	call     call.Call
	w        call.ResponseWriter
	endpoint *registry.Endpoint
	client   upstream.Client
	// began is when the call was first tried on any endpoint, and triedAt when its latest try began.
	began, triedAt time.Time

	admission admission
	timeout   *timeout
	// asker is nil if the client cannot be asked any question.
	asker call.Asker

	// session is the upstream session in use, or zero for none. healed is set if this call has had it replaced.
	session session.UpstreamSession
	healed  bool
	// suspicion is set from when the session seems lost until it has been replaced.
	suspicion *upstream.Suspicion
	attempt   call.Attempt
	// examined is the last error that has been examined for an outage.
	examined *upstream.Error
	// handsBack is set if the call is to go back to the dispatch layer.
	handsBack bool

	prober prober
	// culprit is known once the call has failed.
	culprit culprit
}

func (l *Layer) newExchange(w call.ResponseWriter, c call.Call) *exchange {
	now := l.Now()
	x := &exchange{layer: l, call: c, w: w, began: cmp.Or(c.Upstream.FirstTried, now), triedAt: now}
	if c.Upstream.Session != nil {
		x.session = c.Upstream.Session.Record().Upstream
	}
	endpoint := pick(c, x.session.Session)
	x.endpoint, x.client = endpoint, endpoint.Client(c.Upstream.Credential)
	x.admission = admission{upstream: c.Upstream.Upstream, endpoint: endpoint}
	x.prober = prober{upstream: c.Upstream, endpoint: endpoint, client: x.client, began: now, now: l.Now}
	x.asker = askerFor(w, c, x.began)
	return x
}

// run admits the call, has send do the work within the call's time limits, and reports a failure.
func (x *exchange) run(ctx context.Context, send func(context.Context) error) error {
	if err := x.admission.admit(ctx, x.call); err != nil {
		_, refused := errors.AsType[*breaker.Refusal](err)
		// A pause is no reason to take a session away from its replica.
		x.handsBack = refused && x.call.Upstream.Replicated() && (x.session.ID == "" || !x.endpoint.Paused())
		return x.explain(err)
	}
	defer x.admission.ticket.Release(ctx) // unless the call has succeeded or failed by then

	limits := limitsFor(x.call, x.began)
	if x.admission.canOpenCircuit() {
		limits.warning = min(probeTimeout(x.call.Upstream.Upstream), limits.total/2, limits.silence/2)
		limits.warned = &x.prober
	}
	ctx, x.timeout = startTimeout(ctx, limits, x.asker, x.layer.Now)
	stopWatching := x.watchTrial(ctx)
	err := send(ctx)
	stopWatching()
	x.timeout.stop()
	if err != nil {
		return x.fail(ctx, err)
	}
	return nil
}
