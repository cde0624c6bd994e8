package notify

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
)

// A stream that lasted this long was no failure, and the backoff starts again.
const steadyAfter = 5 * time.Second

var (
	errNoStream = &call.Refusal{Status: http.StatusMethodNotAllowed, Message: "the upstream offers no GET stream"}
	errReopen   = &upstream.Error{Fault: upstream.Abandoned, Description: "has changed, or its session has"}
)

// relay passes one upstream session's GET stream to a client. It reopens that stream as often as needed
// while the client's stays up, because clients give up after a few tries. The circuit does not count it.
type relay struct {
	streams *Streams
	w       call.ResponseWriter
	call    call.Call
	// attach returns a call with its upstream session. It is called before each reopening.
	attach func(context.Context, call.Call) call.Call

	// endpoint is where the current stream is opened.
	endpoint *registry.Endpoint
	at       upstreamsession.Position
	// failures counts the short streams in a row.
	failures int
	// reopenings counts how often in a row the stream has been reopened at once, without a backoff.
	reopenings int
	// begun is set once the client may have been told that it has a stream.
	begun bool
}

// keepRunning calls run again after each error, for a relay that shares the client's stream with others.
// A relay for a session on /mcp gives up if its upstream has been removed, since the session's stream can start another.
func (r *relay) keepRunning(ctx context.Context) {
	backoff, logged := breaker.Backoff{First: time.Second, Max: call.RecheckEvery}, ""
	for restarts := 0; ; restarts++ {
		err := r.run(ctx)
		own := r.call.Client.Session
		clientIsLeaving := ctx.Err() != nil || call.ShouldReconnect(err) || own != nil && own.Check(ctx) != nil
		if !clientIsLeaving && err.Error() != logged {
			logged = err.Error()
			r.call.Upstream.Log.Warn("a client is missing the upstream's notifications; trying again", "error", r.call.Upstream.HideCredentials(logged))
		}
		_, removed := errors.AsType[registry.UnknownError](err)
		if removed && own != nil || clock.Sleep(ctx, backoff.Wait(restarts)) != nil {
			return
		}
	}
}

// run returns, always with an error, when the relay cannot go on.
func (r *relay) run(ctx context.Context) error {
	for {
		err := r.reattach(ctx)
		if err == nil {
			err = r.runOnce(ctx, r.call.Upstream.Session.Record().Upstream)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !r.call.Client.Caller.Current(r.streams.Registry.Now()):
			return call.ErrCallerOutdated
		case err != nil:
			return err
		}
	}
}

// reattach gives the call its upstream's current config and session. It is separate from run to keep run's stack frame
// small: a Call is large, and that frame uses memory for as long as the stream is open.
func (r *relay) reattach(ctx context.Context) error {
	u, err := r.streams.Registry.Locate(ctx, r.call.Upstream.Name, nil)
	if err != nil {
		return err
	}
	r.call = r.attach(ctx, r.call.To(u))
	return r.call.Upstream.Session.Check(ctx)
}

// runOnce relays one upstream stream, and waits out the backoff after it. It returns early if
// the upstream session or the upstream's config changes. The upstream's own errors end here.
func (r *relay) runOnce(ctx context.Context, current session.UpstreamSession) error {
	replaced := r.at.Generation != "" && r.at.Generation != current.Generation
	if r.at.Generation != current.Generation {
		r.at = upstreamsession.Position{Tag: upstreamsession.Tag{Generation: current.Generation}}
	}
	ctx, reopen := context.WithCancel(ctx)
	defer reopen()
	u := r.call.Upstream
	u.Pool.Discover(ctx, current.Session)
	r.endpoint = cmp.Or(u.Pool.Pick(current.Session, nil), u.Pool.EndpointFor(current.Session))
	defer r.watch(ctx, current, reopen)()

	var retryAfter time.Duration
	if u.Reachable() || replaced && u.Blocked() == nil { // a new session shows that the upstream is back, before this instance has read so
		began := time.Now()
		err := r.relayStream(ctx, current, reopen)
		if time.Since(began) >= steadyAfter {
			r.failures, r.reopenings = 0, 0
		}
		r.failures++
		switch e := upstream.AsError(err); {
		case errors.Is(err, errNoStream) && r.begun:
			r.opened(ctx, current)
			<-ctx.Done() // perhaps the next upstream session will have a stream
		case e == nil && err != nil:
			return err
		case e != nil && ctx.Err() == nil:
			retryAfter = min(e.RetryAfter, u.MaxBackoff)
			u.Log.Debug("the upstream's GET stream has ended", "session", u.Session.ID().Short(), "error", u.HideCredentials(e.Error()))
		}
	}
	if ctx.Err() == nil {
		r.reopenings = 0
		r.begin()
		_ = clock.Sleep(ctx, max(retryAfter, upstreamsession.ReopenBackoff.Wait(max(r.failures-1, 0)))) // run checks ctx itself
		return nil
	}
	r.reopenings++
	if r.reopenings > 2 {
		// Each new upstream session reopens the stream at once. If the upstream
		// loses every session, this is all that slows the loop down.
		_ = clock.Sleep(context.WithoutCancel(ctx), upstreamsession.ReopenBackoff.First)
	}
	return nil
}

// watch calls reopen when the upstream session has been replaced, or the upstream has been changed or disabled.
func (r *relay) watch(ctx context.Context, current session.UpstreamSession, reopen func()) (stop func()) {
	c, upstreams, endpoint := r.call, r.streams.Registry, r.endpoint
	stopWaiting := c.Upstream.Session.OnReplaced(current.Generation, reopen)
	stopChecking := clock.Every(recheckInterval(c.Upstream.SessionTTL), func() {
		_ = c.Upstream.Session.Reload(ctx) // OnReplaced reports what matters
		err := c.Recheck(ctx, upstreams)
		if u := upstreams.Find(c.Upstream.Name); err != nil || u == nil || !u.Pool.Has(endpoint) {
			reopen()
		}
	})
	return func() {
		stopChecking()
		stopWaiting()
	}
}

func (r *relay) client() upstream.Client { return r.endpoint.Client(r.call.Upstream.Credential) }

func (r *relay) begin() {
	r.begun = true
	r.w.BeginStream()
}

// opened begins the client's stream, and lets the calls go that are waiting for it.
func (r *relay) opened(ctx context.Context, current session.UpstreamSession) {
	if c := r.call; c.Client.Era == call.Legacy {
		upstreamsession.NoteStream(ctx, c.Upstream.Session, session.StreamOpened(string(c.Upstream.Key), current.Generation))
	}
	r.begin()
}

// relayStream opens the upstream's stream and passes it on until it ends.
func (r *relay) relayStream(ctx context.Context, current session.UpstreamSession, reopen func()) error {
	u := r.call.Upstream
	holder := descriptors.Holder{Upstream: u.Name, Caller: string(r.call.Client.Caller.Name)}
	const connections = 2 // the client's, and the upstream's
	if !r.streams.Descriptors.Take(holder, connections) {
		return r.lacksDescriptors()
	}
	defer r.streams.Descriptors.Release(holder, connections)
	isElsewhere := u.Replicated() && current.ID != "" && u.Pool.EndpointOf(current.Session) != r.endpoint
	switch {
	case u.SharesSession(): // no client gets the shared session's stream, so this one hears only of changed catalogues
		r.begin()
		return errNoStream
	case current.Missing(), !u.Credential.Owns(ctx, current.Session), isElsewhere:
		return r.heal(ctx, current, nil)
	case current.Version.Modern():
		return r.relayModern(ctx, reopen)
	}
	res, err := r.open(ctx, current)
	if res == nil {
		return err
	}
	r.opened(ctx, current)
	return r.read(ctx, res, func(frame upstream.Frame) error { return r.pass(ctx, current, frame) })
}

// open opens a legacy upstream's GET stream. It returns neither a response nor an error if it has healed the session instead.
func (r *relay) open(ctx context.Context, current session.UpstreamSession) (*upstream.Response, error) {
	client := r.client()
	slowHeaders := time.AfterFunc(time.Second, r.w.BeginStream) // some servers send none until they have an event
	res, err := client.OpenStream(ctx, upstream.Request{Session: current.Session, Header: r.call.ForwardedHeader()}, r.at.Event)
	if stopped := slowHeaders.Stop(); !stopped {
		r.begun = true
	}
	if err == nil {
		return res, nil
	}
	e := upstream.AsError(err)
	if e.Status != http.StatusMethodNotAllowed && e.Status != http.StatusConflict { // 405 and 409 are about the stream, not the session
		if suspicion := upstreamsession.Suspect(ctx, r.call, client, current, upstream.RefusalOf(e)); suspicion != nil {
			if err := r.heal(ctx, current, suspicion); !errors.Is(err, upstream.ErrCannotTell) {
				return nil, err
			}
		}
	}
	switch {
	case !upstream.IsRejection(e), e.Status == http.StatusConflict: // with 409, the upstream has yet to notice that the last stream is gone
		return nil, e
	case r.at.Event != "":
		r.at.Event = "" // the upstream cannot resume from that event
		return r.open(ctx, current)
	default:
		return nil, errNoStream
	}
}

func (r *relay) heal(ctx context.Context, current session.UpstreamSession, suspicion *upstream.Suspicion) error {
	_, err := r.streams.Sessions.Heal(ctx, r.call, r.endpoint, current, suspicion)
	return err
}

// lacksDescriptors returns an error that refuses the client's stream. If that stream has begun, the error makes the relay try again later.
func (r *relay) lacksDescriptors() error {
	const problem = "has as many of this caller's streams open as this gateway instance can spare file descriptors for"
	if r.begun {
		return &upstream.Error{Fault: upstream.NoDescriptor, Description: problem}
	}
	if r.call.Report == nil { // the observe layer counts requests
		r.streams.Refused(r.call.Upstream.Name, call.LimitDescriptors)
	}
	return &call.Overloaded{Problem: problem, Limit: call.LimitDescriptors, RetryAfter: time.Second}
}

// read passes the frames of a response to handle, for as long as the caller may use the upstream.
func (r *relay) read(ctx context.Context, res *upstream.Response, handle func(upstream.Frame) error) error {
	defer res.Close()
	_, err := res.ReadFrames(func(frame upstream.Frame) error {
		if r.call.Recheck(ctx, r.streams.Registry) != nil {
			return errReopen // the client's stream stays up, for when the upstream is enabled again
		}
		r.at.Event = cmp.Or(frame.Event.ID, r.at.Event)
		if listing.InterceptChange(ctx, r.call, frame.Message) {
			return nil
		}
		return handle(frame)
	})
	return err
}

func (r *relay) pass(ctx context.Context, current session.UpstreamSession, frame upstream.Frame) error {
	c := r.call
	if frame.Message.Kind == wire.Response {
		posted := r.streams.Answers.Post(ctx, c.Upstream, current.Generation, frame.Message)
		if posted && c.Upstream.AnswersOnStream() { // the call that is waiting for it passes it on
			return nil
		}
	}
	switch kind := frame.Message.Kind; {
	case kind == 0 && c.Client.Route.Aggregated():
		return nil // an event id means nothing on a merged stream
	case kind == wire.Request && c.Client.Era == call.Modern:
		return r.client().Decline(ctx, current.Session, frame.Message)
	default:
		return r.streams.Toolset.Filter(ctx, r.w, c).Send(r.streams.Sessions.ForClient(ctx, c, current.Generation, frame))
	}
}

// relayModern is relayStream for a modern upstream. It subscribes to all that the session has asked for.
func (r *relay) relayModern(ctx context.Context, reopen func()) error {
	s := r.call.Upstream.Session
	record := s.Record()
	filter := era.Filter{Lists: era.Lists(), URIs: record.Notes.Subscriptions()}
	reopenIfChanged := func(woken bool) {
		if !woken {
			return
		}
		if err := s.Reload(ctx); err == nil && !slices.Equal(s.Record().Notes.Subscriptions(), filter.URIs) {
			reopen()
		}
	}
	defer r.streams.Feed.Subscribe(upstreamsession.Topic(r.call), reopenIfChanged)()
	defer clock.Every(call.RecheckEvery, func() { reopenIfChanged(true) })()
	reopenIfChanged(true)

	listen := era.ToModern(wire.NewRequest("0", wire.Listen, filter.Params()), record.Params, "")
	res, err := r.client().Post(ctx, upstream.Request{Message: listen, Header: era.Headers(nil, listen, "")})
	if upstream.IsRejection(err) {
		return errNoStream
	} else if err != nil {
		return err
	}
	return r.read(ctx, res, func(frame upstream.Frame) error {
		if m := frame.Message; m.Method == wire.Acknowledged {
			r.begin()
		} else if m.Kind == wire.Notification {
			return call.Send(r.w, era.Unsubscribed(m))
		}
		return nil
	})
}
