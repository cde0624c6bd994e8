package upstream

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"example.com/breakwater/internal/protocol/wire"
)

// The specification has a server refuse an unknown session with 404. Real servers use any status, a JSON-RPC error,
// or a dropped connection, and all of those have other meanings too. So the gateway finds out by experiment: the session
// is lost if a harmless request is refused in the same way on it, and not on a new session.

// Refusal is the way in which an upstream has turned a request down. The zero value is no refusal.
type Refusal struct {
	// status is the HTTP status, or statusDropped.
	status int
	// code is that of the JSON-RPC error, if there is one.
	code wire.Code
	// answered is set if that error has the request's id, which shows that the server has read the request.
	// message is then its text. It is only ever compared with another.
	answered bool
	message  string
}

const statusDropped = -1

func refusalOf(status int, body wire.Message, request wire.ID) Refusal {
	r := Refusal{status: status}
	if body.Failed {
		r.code, r.answered = body.ErrorCode(), request != "" && body.ID.Matches(request)
	}
	if r.answered {
		r.message = body.ErrorText()
	}
	return r
}

// RefusalIn returns the refusal that an answer from this response is, if any.
func (r *Response) RefusalIn(answer wire.Message) Refusal {
	if !answer.Failed {
		return Refusal{}
	}
	return refusalOf(r.http.StatusCode, answer, r.request)
}

// RefusalOf returns the refusal that an exchange has ended in. It is zero for an error that cannot be due to the session.
func RefusalOf(err error) Refusal {
	e := AsError(err)
	if e == nil || e.RetryAfter > 0 || e.Unsent {
		return Refusal{}
	}
	switch e.Fault {
	case Rejected, WrongAddress, Unauthorized, Forbidden, ServerError:
		return e.refusal
	case Broken:
		return Refusal{status: statusDropped}
	default:
		return Refusal{}
	}
}

// Status tells kinds of refusal apart. It is zero for none, and negative for a dropped connection.
func (r Refusal) Status() int { return r.status }

// Usual reports whether this is how the official servers refuse an unknown session.
func (r Refusal) Usual() bool {
	return r.status == http.StatusNotFound || r.status == http.StatusBadRequest
}

// asSpecified reports whether this is the 404 that the specification prescribes, and not one about the request.
func (r Refusal) asSpecified() bool { return r.status == http.StatusNotFound && !r.answered }

// isFailure reports whether the server says that it has failed, which it may have done in the middle of the work.
func (r Refusal) isFailure() bool {
	return r.status == statusDropped || r.status >= http.StatusInternalServerError || r.code == wire.CodeInternal && r.answered
}

// namesRequest reports whether the error's code says that the request itself is wrong.
func (r Refusal) namesRequest() bool {
	return r.answered && (r.code == wire.CodeMethodNotFound || r.code == wire.CodeInvalidParams)
}

func (r Refusal) resembles(other Refusal) bool {
	return r.status == other.status && r.code == other.code
}

// The errors of Suspect and Confirm when the session is not known to be lost.
var (
	// ErrSessionAlive says that the refusal was about the request.
	ErrSessionAlive = errors.New("the upstream still knows the session")
	// ErrCannotTell says that the upstream's answers prove nothing about the session.
	ErrCannotTell = errors.New("the refusal may have nothing to do with the session")
)

// harmless are the requests that test a session. Some servers have no ping, and some answer it whatever the session.
var harmless = []wire.Method{wire.Ping, wire.ListTools}

// Suspicion is a session on which a harmless request has been refused in the same way as a call.
type Suspicion struct {
	Refusal
	// NeverRan is set if the call was refused exactly as a request is that the upstream does not act on.
	NeverRan bool
	// refused holds the harmless methods that were refused in that way.
	refused []wire.Method
}

// Suspect tests a session in which a request has been refused. It fails with ErrSessionAlive or ErrCannotTell.
func (c Client) Suspect(ctx context.Context, session Session, refusal Refusal) (*Suspicion, error) {
	s, otherwise := &Suspicion{Refusal: refusal}, ErrCannotTell
	pingDecides := refusal.namesRequest() || refusal.isFailure()
	for _, method := range harmless {
		got, err := c.probe(ctx, session, method)
		accepted := err == nil && got == Refusal{}
		switch {
		case accepted && (pingDecides || method == wire.ListTools):
			return nil, ErrSessionAlive
		case got.resembles(refusal):
			s.refused = append(s.refused, method)
			s.NeverRan = s.NeverRan || !refusal.isFailure() && (!refusal.answered || got.message == refusal.message)
		case accepted, got.namesRequest():
			otherwise = ErrSessionAlive
		case refusal.asSpecified() && err != nil && AsError(err).Transient(): // the server has gone down again
			return &Suspicion{Refusal: refusal, NeverRan: true, refused: harmless}, nil
		}
	}
	if s.refused == nil {
		return nil, otherwise
	}
	return s, nil
}

// Confirm returns nil if a suspected session is lost, given a new one to compare it with.
// Otherwise it fails with ErrCannotTell, or with an *Error if the upstream cannot be reached.
func (c Client) Confirm(ctx context.Context, s *Suspicion, fresh Session) error {
	for _, method := range s.refused {
		got, err := c.probe(ctx, fresh, method)
		if e := AsError(err); e != nil && (e.Fault == Unreachable || e.Fault == Abandoned) {
			return err
		}
		if !got.resembles(s.Refusal) {
			return nil
		}
	}
	if s.Usual() && s.NeverRan && len(s.refused) == len(harmless) {
		return nil // the server forgets every session, as behind a balancer without affinity
	}
	return ErrCannotTell
}

// Knows reports whether the upstream takes requests in the session.
func (c Client) Knows(ctx context.Context, session Session) bool {
	return slices.ContainsFunc(harmless, func(method wire.Method) bool {
		got, err := c.probe(ctx, session, method)
		return err == nil && got == Refusal{}
	})
}

// probe sends a harmless request, and returns how it was refused. Both results are zero if it was accepted.
func (c Client) probe(ctx context.Context, session Session, method wire.Method) (Refusal, error) {
	res, err := c.Post(ctx, ownRequest(session, method, "{}"))
	if errors.Is(err, ErrAnswerOnStream) {
		return Refusal{}, nil
	} else if err != nil {
		return RefusalOf(err), err
	}
	answer, err := c.readAnswer(ctx, res, session)
	if err != nil {
		return RefusalOf(err), err
	}
	return res.RefusalIn(answer), nil
}
