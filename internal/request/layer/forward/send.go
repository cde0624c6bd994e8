package forward

import (
	"context"
	"errors"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// sendWithRetries sends the message, and sends it again for as long as nextStep allows.
func (x *exchange) sendWithRetries(ctx context.Context) error {
	lost := x.call.Upstream.Session != nil && x.needsNewSession(ctx)
	// refused is the upstream's own refusal, which stands if the session turns out not to be lost.
	var refused error
	x.handsBack = false
	for try := 1; ; try++ {
		var err error
		if lost {
			err = x.heal(ctx)
			lost = err != nil
		}
		if errors.Is(err, upstream.ErrCannotTell) {
			return refused
		}
		if !lost {
			err = x.sendWhenListening(ctx, try)
		}
		e := upstream.AsError(err)
		if e == nil || ctx.Err() != nil {
			return err
		}
		switch nextStep(x.describe(ctx, try, e)) {
		case giveUp:
			return err
		case handBack:
			x.handsBack = true
			return err
		case healAndResend:
			lost, refused = x.suspicion != nil, e.Err
		case resend:
			if clock.Sleep(ctx, retryBackoff.Wait(try-1)) != nil {
				return err
			}
			x.triedAt = x.layer.Now()
		}
	}
}

// needsNewSession reports whether the upstream session is known to be of no use.
// A session that is marked modern counts too: the call was routed here before another instance replaced that session.
func (x *exchange) needsNewSession(ctx context.Context) bool {
	return x.session.Missing() || x.session.Version.Modern() || x.sessionIsElsewhere() || !x.call.Upstream.Credential.Owns(ctx, x.session.Session)
}

// describe gathers what the retry rules need to know.
func (x *exchange) describe(ctx context.Context, try int, e *upstream.Error) failedTry {
	m, u := x.call.Message, x.call.Upstream
	startsTool := m.Method == wire.CallTool && !m.Continues
	if startsTool && e.Transient() && x.attempt.Progress == call.MaybeSent { // only then does a retry depend on the catalogue's read-only hint
		status, _ := u.Status()
		listed, err := u.Catalogue.Get(ctx, status.Catalogue.Revision)
		if err != nil {
			listed = nil // an older catalogue's hint may no longer hold
		}
		x.attempt.ReadOnly = listed.ReadOnly(m.Name, u.ToolSettings)
	}
	betterElsewhere := x.betterElsewhere(ctx, e) // this may open the circuit
	return failedTry{
		number: try, err: e, progress: x.attempt.Progress, healed: x.healed,
		repeatable:      !m.Continues && (m.Method.Repeatable() || x.attempt.ReadOnly),
		probablyDown:    x.endpoint.Breaker.Resting() || x.admission.ticket.Trial(),
		betterElsewhere: betterElsewhere,
	}
}

// sendWhenListening waits until the upstream's GET stream has a reader, so that no question is missed, and then sends the message.
func (x *exchange) sendWhenListening(ctx context.Context, try int) error {
	c, sessions := x.call, x.layer.Sessions
	if x.session.Version.Modern() {
		c.Upstream.LearnVersion(x.session.Version) // another instance may have detected it
		return call.ErrOtherEra
	}
	if x.healed && c.Message.Method == wire.Initialized {
		return nil // healing has sent this notification
	}
	if x.sessionIsElsewhere() {
		x.handsBack = true
		return call.ErrMoved
	}
	if x.attempt.Progress == call.NotSent && x.claimResetNotice(ctx, config.ResetError) {
		return call.ErrSessionReset
	}
	delayed := x.healed || try > 1
	if upstreamsession.AwaitsStream(c, x.session) {
		resume := x.timeout.pause()
		sessions.AwaitStream(ctx, c, x.session)
		resume()
		delayed = true
	}
	defer x.listen(ctx)()
	if x.awaitsRoots() {
		resume := x.timeout.pause()
		rootsWaiter{call: c, w: x.w, asker: x.asker, client: x.client, session: x.session, sessions: sessions}.wait(ctx)
		resume()
		delayed = true
	}
	if delayed && x.cancelled(ctx) {
		return session.ErrCancelled
	}
	return x.send(ctx, c.Message)
}

// send sends a message once, and relays what comes back.
func (x *exchange) send(ctx context.Context, m wire.Message) error {
	r := relay{exchange: x}
	res, err := x.client.Post(ctx, upstream.Request{Message: m, Session: x.session.Session, Header: x.call.ForwardedHeader(), CookieJar: x})
	switch {
	case res != nil:
		err = r.read(ctx, res)
		e := upstream.AsError(err)
		noAnswer := e != nil && (e.Fault == upstream.Broken || e.Fault == upstream.Malformed)
		if noAnswer && !r.heard && x.attempt.Progress < call.Answered {
			err = x.checkRefusal(ctx, e)
		}
	case errors.Is(err, upstream.ErrAnswerOnStream) && x.call.Upstream.Session != nil:
		err = r.readFromStream(ctx)
	case err != nil:
		err = x.checkRefusal(ctx, upstream.AsError(err))
	}
	if err != nil && !x.call.ClientResumes() && x.call.Upstream.Session != nil {
		err = r.resumeForClient(ctx, err)
	}
	if e := upstream.AsError(err); e != nil && e.MayHaveRun() {
		x.attempt.Progress.Reach(call.MaybeSent)
	}
	x.cancelIfOrphaned(ctx, err)
	return err
}

// KeepCookies implements upstream.CookieJar.
func (x *exchange) KeepCookies(ctx context.Context, cookies upstream.Cookies) {
	if s := x.call.Upstream.Session; s != nil {
		x.session.Cookies = cookies
		s.KeepCookies(ctx, x.session.Generation, cookies)
	}
}
