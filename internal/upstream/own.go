package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/wire"
)

// Call makes a request of the gateway's own, and returns the answer, which may
// be a JSON-RPC error. params is JSON text, or "" for none.
func (c Client) Call(ctx context.Context, session Session, method wire.Method, params string) (wire.Message, error) {
	answer, _, err := c.call(ctx, session, method, params)
	return answer, err
}

func (c Client) call(ctx context.Context, session Session, method wire.Method, params string) (wire.Message, SessionID, error) {
	// The id must not clash with one that the session's client has in flight.
	request := wire.NewRequest(wire.StringID("breakwater-"+rand.Text()), method, params)
	var header http.Header
	if session.Version.Modern() {
		request, header = request.WithParam("_meta", ownMeta(session.Version)), http.Header{mcp.HeaderMethod: {string(method)}}
	}
	res, err := c.Post(ctx, Request{Message: request, Session: session, Header: header})
	if e := AsError(err); e != nil && e.Fault == Rejected && e.Answers(request.ID) && method != wire.Ping {
		return e.Body, "", nil
	}
	if err != nil {
		return wire.Message{}, "", err
	}
	defer res.Close()
	session.ID = cmp.Or(session.ID, res.SessionID())
	answer, err := res.ReadFrames(c.Declining(ctx, session))
	if err == nil {
		err = answer.Buffer()
	}
	if err != nil {
		return wire.Message{}, "", err
	}
	return answer.Message, res.SessionID(), nil
}

// Declining returns a handler for ReadFrames that declines every question and ignores all other frames.
func (c Client) Declining(ctx context.Context, session Session) func(Frame) error {
	return func(frame Frame) error {
		if frame.Message.Kind != wire.Request {
			return nil
		}
		return c.Decline(ctx, session, frame.Message)
	}
}

// Decline answers a question that no client can be asked, so that the upstream does not wait.
func (c Client) Decline(ctx context.Context, session Session, question wire.Message) error {
	refusal := &wire.Error{Code: wire.CodeInternal, Message: "the client cannot take a request on this connection"}
	answer := refusal.Response(question.ID)
	if question.Method == wire.Ping {
		answer = wire.Pong(question.ID)
	}
	if _, err := c.Post(ctx, Request{Message: answer, Session: session}); err != nil {
		return &Error{Fault: Broken, Description: "asked a question and did not take the answer", Err: err}
	}
	return nil
}

// DetectLostSession takes the error of a request in a session. It returns a
// SessionLost error if the upstream has forgotten that session, and otherwise err.
//
// The specification has a server say so with 404. Many say 400, which also means
// a bad request, and some say 404 for a method, a resource or a GET route that
// they lack. So a ping in the session decides, unless the status is beyond doubt.
// sent is the message that failed, or the zero Message to ping in any case.
func (c Client) DetectLostSession(ctx context.Context, session Session, sent wire.Message, err error) error {
	e := AsError(err)
	if session.ID == "" || !e.MayMeanLostSession() {
		return err
	}
	lost := &Error{Fault: SessionLost, Status: e.Status, Description: "has lost the session"}
	everyServerHas := sent.Method == wire.CallTool || sent.Method == wire.Ping
	aboutRequest := e.Answers(sent.ID) || e.Body.Failed && e.Body.ErrorCode() == wire.CodeMethodNotFound
	if e.Status == http.StatusNotFound && everyServerHas && !aboutRequest {
		return lost
	}
	if _, pingErr := c.Call(ctx, session, wire.Ping, ""); AsError(pingErr).MayMeanLostSession() {
		return lost
	}
	return err
}
