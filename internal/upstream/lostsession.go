package upstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"

	"example.com/breakwater/internal/protocol/wire"
)

// The specification has a server refuse an unknown session with 404. Real servers use any status, a JSON-RPC error,
// a body that is not JSON-RPC or a dropped connection, and all of those have other meanings too. So the gateway finds out by
// experiment: the session is lost if a harmless request is refused in the same way on it, and works on a new session.

// Refusal is the way in which an upstream has turned a request down. The zero value is no refusal.
type Refusal struct {
	// status is the HTTP status, statusDropped or statusMalformed.
	status int
	// code is that of the JSON-RPC error, if there is one.
	code wire.Code
	// answered is set if the JSON-RPC error has the request's id, which shows that the server has read the request.
	answered bool
	// wording is a digest of the JSON-RPC error's text, or of any other body. It is only compared with another refusal's wording.
	wording [sha256.Size]byte
}

// These stand in for the status of a response that brought no answer.
const (
	statusDropped   = -1
	statusMalformed = -2
)

// refusalOf takes a response's body twice: parsed as a message, and as raw bytes, which need not be JSON.
func refusalOf(status int, body wire.Message, raw []byte, request wire.ID) Refusal {
	if !body.Failed {
		return Refusal{status: status, wording: sha256.Sum256(raw)}
	}
	answered := request != "" && body.ID.Matches(request)
	return Refusal{status: status, code: body.ErrorCode(), answered: answered, wording: sha256.Sum256([]byte(body.ErrorText()))}
}

// RefusalIn returns the refusal that an answer from this response is, if any.
func (r *Response) RefusalIn(answer wire.Message) Refusal {
	if !answer.Failed {
		return Refusal{}
	}
	return refusalOf(r.http.StatusCode, answer, answer.Raw, r.request)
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
	case Malformed:
		return Refusal{status: statusMalformed}
	default:
		return Refusal{}
	}
}

// Status tells kinds of refusal apart. It is zero for none, and negative for a response that brought no answer.
func (r Refusal) Status() int { return r.status }

// Usual reports whether this is how the official servers refuse an unknown session.
func (r Refusal) Usual() bool {
	return r.status == http.StatusNotFound || r.status == http.StatusBadRequest
}

// asSpecified reports whether this is the 404 that the specification prescribes, and not one about the request.
func (r Refusal) asSpecified() bool { return r.status == http.StatusNotFound && !r.answered }

// isFailure reports whether the server says that it has failed, which it may have done in the middle of the work.
func (r Refusal) isFailure() bool {
	noAnswer := r.status == statusDropped || r.status == statusMalformed
	internalError := r.answered && r.code == wire.CodeInternal
	return noAnswer || internalError || r.status >= http.StatusInternalServerError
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
	// NeverRan is set if the call's refusal matches the harmless request's so closely that the upstream cannot have run the call.
	NeverRan bool
	// refused holds the harmless methods that were refused in the same way as the call.
	refused []wire.Method
}

// Suspect tests a session in which a request has been refused. It fails with ErrSessionAlive or ErrCannotTell.
func (c Client) Suspect(ctx context.Context, session Session, refusal Refusal) (*Suspicion, error) {
	s, otherwise := &Suspicion{Refusal: refusal}, ErrCannotTell
	pingDecides, unanswered := refusal.namesRequest() || refusal.isFailure(), 0
	for _, method := range harmless {
		got, err := c.probe(ctx, session, method)
		accepted := err == nil && got == Refusal{}
		switch {
		case accepted && (pingDecides || method == wire.ListTools):
			return nil, ErrSessionAlive
		case got.resembles(refusal):
			s.refused = append(s.refused, method)
			// The last method decides, since a server that has no ping refuses it in any session.
			s.NeverRan = c.showsNeverRan(ctx, session, refusal, method, got)
		case accepted, got.namesRequest():
			otherwise = ErrSessionAlive
		case err != nil && AsError(err).Transient():
			unanswered++
		}
	}
	if refusal.asSpecified() && unanswered == len(harmless) { // the server has gone down again
		return &Suspicion{Refusal: refusal, NeverRan: true, refused: harmless}, nil
	}
	if s.refused == nil {
		return nil, otherwise
	}
	return s, nil
}

// showsNeverRan reports whether a call got the same refusal as a harmless method, rather than failing while it ran.
func (c Client) showsNeverRan(ctx context.Context, session Session, ofCall Refusal, method wire.Method, ofMethod Refusal) bool {
	switch {
	case ofCall.isFailure():
		return false
	case ofCall.asSpecified(), ofCall.wording == ofMethod.wording:
		return true
	case ofCall.answered:
		return false
	}
	// An error page that holds a time or a serial number never matches another page. If a second probe shows that, the status is enough.
	again, _ := c.probe(ctx, session, method) // an error that is no refusal resembles nothing
	return again.resembles(ofMethod) && again.wording != ofMethod.wording
}

// Confirm returns nil if a suspected session is lost, given a new one to compare it with.
// Otherwise it fails with ErrCannotTell, or with an *Error if the upstream cannot be reached.
func (c Client) Confirm(ctx context.Context, s *Suspicion, fresh Session) error {
	for _, method := range s.refused {
		got, err := c.probe(ctx, fresh, method)
		if e := AsError(err); e != nil && (e.Fault == Unreachable || e.CausedByGateway()) {
			return err
		}
		accepted := err == nil && got == Refusal{}
		lacksMethod := got.namesRequest() && !got.resembles(s.Refusal)
		if accepted || lacksMethod {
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
	}
	if err != nil {
		return RefusalOf(err), err
	}
	answer, err := c.readAnswer(ctx, res, session)
	if err != nil {
		return RefusalOf(err), err
	}
	return res.RefusalIn(answer), nil
}
