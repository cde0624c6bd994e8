package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// errOtherEra says that a message has not run, because its upstream has turned out to be of the other era.
var errOtherEra = errors.New("the upstream is of the other era")

// carry takes a message to its upstream, over the bridge if that is of the other era.
func (r route) carry(ctx context.Context, m wire.Message, reply Reply) error {
	if err := r.approved(ctx, m); err != nil {
		return r.turnDown(ctx, m, err)
	}
	err := r.inEra(ctx, m, reply)
	switch {
	case errors.Is(err, errOtherEra) && opens(m):
		err = r.openOnModern(ctx, m, reply)
	case errors.Is(err, errOtherEra):
		err = r.inEra(ctx, m, reply)
	}
	if errors.Is(err, errOtherEra) {
		return r.explain(m, &upstream.Error{Fault: upstream.Rejected, Description: "turns down both eras of the protocol"})
	}
	return err
}

func (r route) inEra(ctx context.Context, m wire.Message, reply Reply) error {
	switch {
	case r.modern && r.target.Version().Legacy():
		return r.toLegacy(ctx, m, reply)
	case r.modern && m.Method == wire.Listen && r.target.PinTools:
		return r.listen(ctx, m, reply)
	case r.modern:
		return r.callModern(ctx, m, reply)
	case r.session == nil && r.target.Protocol.Modern():
		return errOtherEra
	case r.session != nil && r.session.Record().Upstream.Version.Modern():
		return r.toModern(ctx, m, reply)
	default:
		return r.call(ctx, m, reply)
	}
}

// call sends a message as it is.
func (r route) call(ctx context.Context, m wire.Message, reply Reply) error {
	c := newCall(r, m, reply)
	return c.run(ctx, c.forward)
}

// callModern is call for an upstream that may yet turn out to be of the legacy era.
func (r route) callModern(ctx context.Context, m wire.Message, reply Reply) error {
	if m.Method == wire.Discover && r.target.Version() == "" && (r.translated || r.bridgesAlways()) && r.turnsOutLegacy(ctx) {
		return errOtherEra
	}
	err := r.call(ctx, m, reply)
	rejection, _ := errors.AsType[*Rejection](err)
	if rejection == nil || rejection.Status != http.StatusBadRequest || m.Method == wire.Discover && !r.bridgesAlways() {
		return err
	}
	// A legacy server does not get as far as the request.
	body := rejection.Body
	read := body.Failed && body.ID.Matches(m.ID) && body.ErrorCode() != wire.CodeUnsupportedVersion && body.ErrorCode() != wire.CodeInvalidRequest
	if !read && r.turnsOutLegacy(ctx) {
		return errOtherEra
	}
	return err
}

func (r route) turnsOutLegacy(ctx context.Context) bool {
	if r.target.Protocol != "" || !r.target.Reachable() {
		return false
	}
	ctx, cancel := upstream.WithTimeout(ctx, r.target.ProbeTimeout, "probe_timeout")
	defer cancel()
	_, err := r.target.Client().Discover(ctx)
	if !upstream.IsRejection(err) {
		return false
	}
	r.target.LearnVersion(wire.LatestLegacy)
	return true
}

// turnsOutModern is for an upstream that has turned down a handshake.
func (r route) turnsOutModern(ctx context.Context) bool {
	if r.target.Protocol != "" {
		return false
	}
	if _, err := r.target.Client().Discover(ctx); err != nil {
		return !upstream.IsRejection(err) && r.target.Version().Modern() // an outage says nothing new
	}
	r.target.LearnVersion(wire.LatestModern)
	return true
}

// translator is the way back for a call whose messages are rewritten. It never gets a large answer in parts.
type translator struct {
	expect       func()
	pass, answer func(wire.Message) error
}

func (t translator) Streams() bool         { return true }
func (t translator) SetSession(session.ID) {}

func (t translator) Expect() {
	if t.expect != nil {
		t.expect()
	}
}

func (t translator) Send(event sse.Event) error {
	if m := wire.Inspect(event.Data); m.Kind != 0 && m.Kind != wire.Response && t.pass != nil {
		return t.pass(m)
	}
	return nil
}

func (t translator) Answer(event sse.Event, _ bool) error { return t.answer(wire.Inspect(event.Data)) }

// answerIn returns the JSON-RPC error that an upstream has sent with a status, if err is one.
func answerIn(err error) (wire.Message, bool) {
	if rejection, ok := errors.AsType[*Rejection](err); ok && rejection.Body.Failed {
		return rejection.Body, true
	}
	return wire.Message{}, false
}

// blame readdresses the error of a rewritten message to the client's own request. ran says that some of that has run.
// The upstream's status was for the other era, where a 404 means something else.
func (r route) blame(m wire.Message, err error, ran bool) error {
	if rejection, ok := errors.AsType[*Rejection](err); ok {
		err = &upstream.Error{Fault: upstream.Rejected, Description: fmt.Sprintf("answered HTTP %d", rejection.Status)}
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		if !ran {
			own := *failure
			own.ID = m.ID
			return &own
		}
		err = failure.err
	}
	if ran && (errors.Is(err, fleet.ErrStoreUnavailable) || errors.Is(err, errOtherEra) || errors.Is(err, session.ErrUnknown)) {
		err = &upstream.Error{Fault: upstream.Rejected, Description: "was in the middle of a call that the gateway could not carry on", Err: errors.New(err.Error())}
	}
	return (&call{route: r, message: m, mayHaveRun: ran}).explain(err)
}
