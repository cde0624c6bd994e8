package gateway

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/state"
)

// call is one message on its way, from admission to report.
type call struct {
	route
	message wire.Message
	reply   Reply
	began   time.Time

	// link is the upstream session in use, and zero without a session.
	link   session.UpstreamSession
	ticket *breaker.Ticket
	watch  *watchdog

	// held is what came before the answer to initialize, which has to go first
	// since it brings the session id.
	held []sse.Event
	// lastEvent is the upstream's id of the latest event.
	lastEvent string

	mayHaveRun bool // some attempt may have arrived
	relayed    bool // something has reached the client
	resumable  bool // an event id has reached the client
	answered   bool
	readOnly   bool // it is known to be of a tool that changes nothing
	healed     bool // link has just been made
	// resumed marks a call that the client came back to with GET, after the upstream had been silentFor that long.
	resumed   bool
	silentFor time.Duration
}

func newCall(r route, m wire.Message, reply Reply) *call {
	c := &call{route: r, message: m, reply: reply, began: r.gateway.Now()}
	if r.session != nil {
		c.link = r.session.Record().Upstream
	}
	return c
}

// run takes the call through its stages, with send as the one that reaches the upstream.
func (c *call) run(ctx context.Context, send func(context.Context) error) error {
	if c.message.Method == wire.Listen {
		var cancel context.CancelFunc
		ctx, cancel = c.gateway.untilDrain(ctx)
		defer cancel()
	}
	if err := c.admit(ctx); err != nil {
		return c.explain(err)
	}
	defer c.ticket.Release(ctx) // unless something has been proved by then

	ctx, c.watch = c.startWatchdog(ctx)
	stopSupervising := c.supervise(ctx)
	err := send(ctx)
	stopSupervising()
	c.watch.stop()
	if err == nil {
		return nil
	}
	return c.report(ctx, err)
}

// admit decides whether the message may go to the upstream now.
func (c *call) admit(ctx context.Context) (err error) {
	// A call from before the upstream was set aside can still be cancelled.
	if err := blocked(c.target); err != nil && (c.message.Method != wire.Cancelled || c.target.Endpoint.Transport == nil) {
		return err
	}
	if c.session != nil && c.message.Method == wire.Subscribe {
		if err := c.session.Record().Notes.CheckLimitWith(c.message.Name); err != nil {
			return err
		}
	}
	switch {
	case c.followsUp():
	case c.resumed:
		c.ticket = c.target.Endpoint.Breaker.Readmit()
	default:
		c.ticket, err = c.target.Endpoint.Breaker.Admit(ctx)
	}
	return err
}

// followsUp reports whether the message belongs to a call that is already under
// way. That call may be the trial, so the circuit does not hold the message back.
func (c *call) followsUp() bool {
	return c.message.Kind == wire.Response || c.message.Method == wire.Cancelled
}

// report tells the breaker about a call that failed, and returns what the client is to hear.
func (c *call) report(ctx context.Context, err error) error {
	e := upstream.AsError(err)
	if errors.Is(err, errWithdrawn) {
		return c.explain(errWithdrawn)
	}
	if errors.Is(err, errOutdatedCaller) { // only a subscription is asked, and its client opens another
		return c.reply.Answer(sse.Event{Data: wire.ListenEnded(c.message.ID).Raw}, true)
	}
	if e == nil {
		return c.explain(err)
	}
	if rejection := c.rejection(e); rejection != nil {
		if e.Refusal.Failed {
			c.ticket.Succeed(ctx)
			c.target.Tracker.Answered()
		}
		return rejection
	}
	switch {
	case errors.Is(e, ErrShutdown) && c.message.Method == wire.Listen:
		return c.reply.Answer(sse.Event{Data: wire.ListenEnded(c.message.ID).Raw}, true)
	case c.resumable && !c.answered && (cutoffOf(e) != nil || errors.Is(e, upstream.ErrEndedEarly)):
		return nil //nolint:nilerr // the client takes the call up again with GET
	case cutoffOf(e) != nil && !errors.Is(e, ErrShutdown): // it may be hung, or just slow: a check will tell
		problem := state.Event{Type: state.CallFailed, Class: string(ReasonTimeout), Message: "The upstream had not answered " + c.subject() + " " + cutoffOf(e).When + "."}
		c.target.Tracker.Failed(ctx, problem, false, true)
	case e.Fault == upstream.Abandoned:
	case c.mayHaveRun && c.withdrawn(ctx):
		return c.explain(errWithdrawn)
	default:
		c.record(ctx, e)
		if c.resumable && !c.answered && e.Fault == upstream.Broken {
			return nil
		}
	}
	return c.explain(e)
}

// record tells the breaker, the operator and the log of an upstream's error.
func (c *call) record(ctx context.Context, e *upstream.Error) {
	counts := c.counts(e)
	if counts {
		c.ticket.Fail(ctx, e)
	}
	failed := counts && c.ticket != nil
	problem := state.Event{Type: state.CallFailed, Class: string(e.Reason()), Message: c.target.Scrub("The upstream " + e.Description + ", for " + c.subject() + ".")}
	c.target.Tracker.Failed(ctx, problem, failed, failed && breaker.Blames(e) || e.Fault == upstream.Unauthorized || e.Fault == upstream.WrongAddress)
	if c.message.Kind != wire.Request || c.resumed { // any other has a line of its own
		c.target.Log.Warn("a message failed", "method", clip(string(c.message.Method)), "error", c.target.Scrub(e.Error()))
	}
}

// counts reports whether an error is news about the upstream as a whole.
func (c *call) counts(e *upstream.Error) bool {
	switch {
	case c.resumed:
		return e.Fault == upstream.Timeout // anything else comes of how the first stream ended
	case e.Fault == upstream.WrongAddress:
		return c.message.Method.IsHandshake() // otherwise the caller may have named something that is not there
	default:
		return true
	}
}

var errWithdrawn = errors.New("the request was cancelled")

// withdrawn reports whether the client has cancelled the call, perhaps through
// another instance. A legacy upstream then owes no answer.
func (c *call) withdrawn(ctx context.Context) bool {
	if c.session == nil || c.message.Kind != wire.Request {
		return false
	}
	_ = c.session.Reload(ctx) // if that fails, what is known has to do
	return c.session.Record().Notes.WasCancelled(c.message.ID, c.began)
}

// untilWithdrawn is for a request whose cancellation does not reach the upstream by itself.
// Its context ends soon after the client has sent one to any instance.
func (r route) untilWithdrawn(ctx context.Context, m wire.Message) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	own, began := r.own(), r.gateway.Now()
	stopLooking := clock.Every(fleet.CacheTTL, func() {
		if errors.Is(own.Refresh(ctx), session.ErrUnknown) || own.Record().Notes.WasCancelled(m.ID, began) {
			cancel(errWithdrawn)
		}
	})
	return ctx, func() {
		stopLooking()
		cancel(nil)
	}
}
