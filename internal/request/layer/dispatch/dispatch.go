// Package dispatch is the layer that finds each call an endpoint. If the endpoint fails and the call may
// be sent again, it picks another. If the upstream is restarting, the call waits in a queue until it is back.
//
// The layer never decides whether a call may be sent again. Forward does, and says so in its failure.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// maxDispatches bounds how often one call is passed on.
const maxDispatches = 200

// Layer picks the endpoints to which the next handler sends calls.
type Layer struct {
	next     call.Handler
	registry *registry.Registry

	mu     sync.Mutex
	queues map[breaker.Key]*queue
	// queueCount is len(queues). Calls read it without the lock while nothing waits.
	queueCount atomic.Int64

	// background holds the goroutines that look after queues, and the probes. The probes end with lifetime.
	background sync.WaitGroup
	lifetime   context.Context
	end        context.CancelFunc
}

// New returns a layer that must be closed.
func New(next call.Handler, upstreams *registry.Registry) *Layer {
	l := &Layer{next: next, registry: upstreams, queues: map[breaker.Key]*queue{}}
	l.lifetime, l.end = context.WithCancel(context.Background())
	return l
}

// Close ends the probes. No request may be in flight.
func (l *Layer) Close() {
	l.end()
	l.background.Wait()
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.FollowsUp() { // an answer or a cancellation has to reach the endpoint that has its call
		c.Upstream.Endpoint = c.Upstream.Pool.EndpointFor(sessionOf(c))
		return l.next.Serve(ctx, w, c)
	}
	j := journey{layer: l, call: c}
	defer j.leaveQueue()
	for range maxDispatches {
		endpoint, err := j.nextEndpoint(ctx)
		if err != nil {
			return j.explain(err)
		} else if endpoint == nil {
			break
		}
		err = j.send(ctx, w, endpoint)
		if err == nil {
			return nil
		}
		failure, ok := errors.AsType[*call.Failure](err)
		if !ok || !failure.Resendable {
			return j.explain(err)
		}
		j.handedBack(failure, endpoint)
	}
	return j.giveUp(ctx)
}

// journey is what has happened to one call so far.
type journey struct {
	layer *Layer
	call  call.Call
	// tried holds the endpoints that have failed the call since it last waited. failure is the last of those failures.
	tried   []*registry.Endpoint
	failure *call.Failure
	// attempt is how far the call has got on any of them.
	attempt call.Attempt
	waited  time.Duration
	// leave is nil unless the call is in a queue, or has come from one.
	leave func()
}

// nextEndpoint returns where to send the call, or nil if there is nowhere left. It waits while the upstream is restarting.
func (j *journey) nextEndpoint(ctx context.Context) (*registry.Endpoint, error) {
	if j.mustWait() {
		if listing.CatalogueCanAnswer(j.call) {
			return nil, errRestarting
		}
		if err := j.wait(ctx); err != nil {
			return nil, err
		}
		j.tried = nil
	}
	u := j.call.Upstream
	if u.Replicated() {
		if e := j.pickReplica(ctx); e != nil {
			return e, nil
		}
	}
	for _, e := range u.Pool.Endpoints() { // forward asks the endpoint's circuit, so one that is not known to work may be tried
		if !slices.Contains(j.tried, e) {
			return e, nil
		}
	}
	return nil, nil
}

var errRestarting = &upstream.Error{Fault: upstream.Unreachable, Description: "is restarting"}

// mustWait reports whether the upstream is restarting. It is also true while earlier calls are still leaving the queue, so that none is overtaken.
func (j *journey) mustWait() bool {
	u := j.call.Upstream
	if u.Pool.Restarting() {
		return u.Blocked() == nil
	}
	return j.waited == 0 && j.layer.hasQueue(u.Key) && !listing.CatalogueCanAnswer(j.call)
}

func (j *journey) pickReplica(ctx context.Context) *registry.Endpoint {
	c := j.call
	j.layer.lookForEndpoints(c.Upstream.Upstream)
	if c.OpensSession() || c.Upstream.Session != nil && c.Upstream.Session.Record().Upstream.Missing() {
		return c.Upstream.Pool.PickForNewSession(j.tried)
	}
	current := sessionOf(c)
	c.Upstream.Pool.Discover(ctx, current)
	if current.ID != "" && !j.mayUse(c.Upstream.Pool.EndpointOf(current)) {
		// The session has to move, unless another instance has just moved it.
		_ = c.Upstream.Session.Reload(ctx) // if this fails, the cached session has to do
		current = sessionOf(c)
	}
	return c.Upstream.Pool.Pick(current, j.tried)
}

// mayUse reports whether an endpoint, which may be nil, works and has not failed this call.
func (j *journey) mayUse(e *registry.Endpoint) bool {
	return e != nil && e.Works() && !slices.Contains(j.tried, e)
}

func sessionOf(c call.Call) upstream.Session {
	if c.Upstream.Session == nil {
		return upstream.Session{}
	}
	return c.Upstream.Session.Record().Upstream.Session
}

func (j *journey) send(ctx context.Context, w call.ResponseWriter, to *registry.Endpoint) error {
	c := j.call
	c.Upstream.Endpoint = to
	if c.Upstream.Replicated() && c.Message.Method != wire.Listen {
		to.Occupy()
		defer to.Release()
	}
	return j.layer.next.Serve(ctx, w, c)
}

// handedBack records a failure after which the call may be sent again.
func (j *journey) handedBack(failure *call.Failure, from *registry.Endpoint) {
	j.attempt.Progress.Reach(failure.Progress)
	j.attempt.ReadOnly = j.attempt.ReadOnly || failure.Progress > call.NotSent // a call that may have run is handed back only if it is safe to repeat
	j.call.Upstream.FirstTried = cmp.Or(j.call.Upstream.FirstTried, j.layer.registry.Now())
	_, refused := errors.AsType[*breaker.Refusal](failure.Err)
	if j.failure == nil || !refused { // an endpoint's own error says more than a circuit's refusal
		j.failure = failure
	}
	backAlready := !j.call.Upstream.Replicated() && !j.call.Upstream.Pool.Restarting() && from.Works()
	if !errors.Is(failure.Err, call.ErrMoved) && !backAlready {
		j.tried = append(j.tried, from)
	}
	if j.call.Report != nil && j.call.Upstream.Replicated() {
		j.call.Report.FailedOver = true
	}
}

// giveUp records and returns the failure of a call that no endpoint has taken.
func (j *journey) giveUp(ctx context.Context) error {
	if u, e := j.call.Upstream, upstream.AsError(j.failure.Err); e != nil {
		message := u.HideCredentials("The upstream " + e.Description + ", for " + call.Subject(j.call.Message) + ".")
		u.Tracker.Failed(ctx, state.Event{Type: state.CallFailed, Class: string(e.Reason()), Message: message}, true, true)
	}
	return j.explain(j.failure)
}

// explain makes an error say how far the call has got on all endpoints together.
func (j *journey) explain(err error) error {
	failure, explained := errors.AsType[*call.Failure](err)
	switch {
	case explained && failure.Progress >= j.attempt.Progress:
		return err
	case explained:
		err = j.call.ExplainAfter(j.attempt, failure.Err)
		if again, ok := errors.AsType[*call.Failure](err); ok {
			again.Isolated = failure.Isolated
		}
		return err
	default:
		return j.call.ExplainAfter(j.attempt, err)
	}
}
