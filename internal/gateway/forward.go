package gateway

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const maxTries = 3

var retryBackoff = breaker.Backoff{First: 50 * time.Millisecond, Max: time.Second}

// forward sends the message, and again as long as that is safe and may help.
func (c *call) forward(ctx context.Context) error {
	if c.session != nil && c.followsUp() {
		return c.forwardFollowUp(ctx)
	}
	if c.opensSession() {
		if c.message = c.offerable(c.message); c.target.Protocol != "" {
			c.message = c.message.WithParam("protocolVersion", wire.Quote(string(c.target.Protocol)))
		}
	}
	lost := c.session != nil && (c.link.Missing() || c.link.Version.Modern())
	for try := 1; ; try++ {
		var err error
		if lost {
			err = c.relink(ctx)
		}
		switch lost = err != nil; {
		case lost:
		case c.link.Version.Modern():
			c.target.LearnVersion(c.link.Version) // another instance may have found that out
			return errOtherEra
		case c.healed && c.message.Method == wire.Initialized:
			return nil // healing has sent it
		default:
			err = c.attemptHeard(ctx, c.healed || try > 1)
		}
		if c.opensSession() && upstream.IsRejection(err) && c.turnsOutModern(ctx) {
			return errOtherEra
		}
		e := upstream.AsError(err)
		if e == nil || c.outOfTries(try, e) || !c.mayRepeat(ctx, e) {
			return err
		}
		if e.Fault == upstream.SessionLost {
			lost = true
		} else if clock.Sleep(ctx, retryBackoff.Wait(try-1)) != nil {
			return err
		}
	}
}

// outOfTries allows one more than maxTries to a call that has waited out a restart, and only then finds its session lost.
func (c *call) outOfTries(try int, e *upstream.Error) bool {
	firstNews := e.Fault == upstream.SessionLost && !e.Unsent && !c.healed && !c.mayHaveRun
	return try > maxTries || try == maxTries && !firstNews
}

// relink heals the session. That has its own time limit, and is no silence of the call's.
func (c *call) relink(ctx context.Context) (err error) {
	defer c.watch.pause()()
	c.link, err = c.heal(ctx, c.link)
	c.healed = err == nil
	return err
}

// attemptHeard is attempt once any question that the upstream puts on its GET stream will be heard.
// late says that the client has had time to cancel.
func (c *call) attemptHeard(ctx context.Context, late bool) error {
	if c.asking != nil {
		defer c.gateway.overhear(ctx, c.target, c.link)()
	}
	if waited := c.awaitListener(ctx); (late || waited) && c.withdrawn(ctx) {
		return errWithdrawn
	}
	return c.attempt(ctx)
}

// attempt sends the message once, and relays what comes back.
func (c *call) attempt(ctx context.Context) error {
	c.held, c.lastEvent = nil, ""
	res, err := c.target.Client().Post(ctx, upstream.Request{Message: c.message, Session: c.link.Session, Header: c.passedOn()})
	if err != nil {
		sent := c.message
		if c.healed {
			sent = wire.Message{}
		}
		err = c.target.Client().DetectLostSession(ctx, c.link.Session, sent, err)
	} else if res != nil {
		err = c.relay(ctx, res)
	}
	if c.offer != "" {
		err = c.resumeForClient(ctx, err)
	}
	e := upstream.AsError(err)
	if e != nil && e.MayHaveRun() {
		c.mayHaveRun = true
	}
	if err != nil && c.mayHaveRun && !c.answered && c.orphaned(e) {
		c.cancelUpstream(ctx)
	}
	return err
}

// orphaned reports whether the upstream may be at work for a client that will neither come back nor tell it to stop.
func (c *call) orphaned(e *upstream.Error) bool {
	if e == nil { // the client is gone
		return c.offer != ""
	}
	return e.Fault == upstream.Timeout || e.Fault == upstream.NotDetached || cutoffOf(e) != nil && !c.resumable ||
		e.Fault == upstream.Abandoned && c.offer != "" || c.merged && errors.Is(e, errWithdrawn)
}

// resumeForClient takes up a stream that a legacy upstream has closed for its client to poll, which a modern client cannot.
func (c *call) resumeForClient(ctx context.Context, err error) error {
	for polls := 0; errors.Is(err, upstream.ErrEndedEarly) && c.lastEvent != ""; polls++ {
		if clock.Sleep(ctx, retryBackoff.Wait(polls)) != nil {
			return upstream.Interrupted(ctx, true)
		}
		res, refused := c.target.Client().OpenStream(ctx, upstream.Request{Session: c.link.Session, Message: c.message}, c.lastEvent)
		if refused != nil {
			return err
		}
		err = c.relay(ctx, res)
	}
	return err
}

// mayRepeat holds the replay rules: a message is sent again only if it provably
// did not run, or running it twice does no harm and nobody could tell.
func (c *call) mayRepeat(ctx context.Context, e *upstream.Error) bool {
	switch {
	case ctx.Err() != nil, c.relayed:
		return false
	case e.Fault == upstream.SessionLost:
		return true
	case !e.Transient(), c.target.Endpoint.Breaker.Resting():
		return false
	case c.ticket.Trial(): // one request to an upstream that is probably down
		return false
	case e.MayHaveRun() && c.mayHaveRun:
		return !c.message.Continues && (c.message.Method.Repeatable() || c.readOnlyTool(ctx))
	default:
		return true
	}
}

// readOnlyTool reports whether the call is of a tool that the catalogue marks as changing nothing.
func (c *call) readOnlyTool(ctx context.Context) bool {
	if c.message.Method != wire.CallTool {
		return false
	}
	status, _ := c.target.Status()
	listed, err := c.target.Catalogue.Get(ctx, status.Catalogue.Revision)
	c.readOnly = err == nil && listed.ReadOnly(c.message.Name)
	return c.readOnly
}

func (c *call) opensSession() bool {
	return !c.modern && c.session == nil
}

// cancelUpstream tells a legacy upstream to stop work that nobody waits for. A
// modern one learns that from the closed connection.
func (c *call) cancelUpstream(ctx context.Context) {
	if c.session == nil || c.message.Kind != wire.Request {
		return
	}
	ctx, cancel := upstream.BestEffort(ctx)
	defer cancel()
	notice := wire.NewCancellation(c.message.ID, "the gateway stopped waiting for the answer")
	_, _ = c.target.Client().Post(ctx, upstream.Request{Message: notice, Session: c.link.Session})
}

// forwardFollowUp delivers an answer or a cancellation. Either means something
// only on the link that its call is on, so neither heals nor is repeated.
func (c *call) forwardFollowUp(ctx context.Context) error {
	if c.message.Kind == wire.Response {
		return c.forwardAnswer(ctx)
	}
	if id := c.message.CancelledID(); id != "" {
		c.session.Note(ctx, session.Cancelled(id, c.gateway.Now()))
		c.link = c.session.Record().Upstream
	}
	if c.link.Missing() {
		return nil
	}
	err := c.attempt(ctx)
	if e := upstream.AsError(err); e != nil && e.Fault == upstream.SessionLost {
		return nil // the request has ended with its session
	}
	return err
}

var (
	errStaleAnswer    = errors.New("the question is from an earlier session")
	errAnswersNothing = invalid("this response answers no request: its id is not one that the gateway sent, or is still waiting on")
)

func (c *call) forwardAnswer(ctx context.Context) (err error) {
	if c.message.ID == "" {
		return c.attempt(ctx)
	}
	tag, id, ok := parseQuestionID(c.message.ID)
	_, generation := untag(tag)
	if !ok {
		return errAnswersNothing
	}
	if c.link, ok, err = c.linkFor(ctx, generation); err != nil {
		return err
	} else if !ok {
		return errStaleAnswer
	}
	c.message = c.message.WithID(id)
	// The call's clock starts again even if the answer is lost, or it would never time out.
	c.closeQuestion(ctx, generation, id)
	return c.attempt(ctx)
}
