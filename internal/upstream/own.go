package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/wire"
)

// Ask makes a request of the gateway's own on a session, and returns the
// answer, which may be a JSON-RPC error. params is JSON text, or "" for none.
func (c *Client) Ask(ctx context.Context, session Session, method wire.Method, params string) (wire.Message, error) {
	answer, _, err := c.ask(ctx, session, method, params)
	return answer, err
}

func (c *Client) ask(ctx context.Context, session Session, method wire.Method, params string) (wire.Message, SessionID, error) {
	// The id must not clash with one that the session's client has in flight.
	request := wire.NewRequest(wire.StringID("breakwater-"+rand.Text()), method, params)
	var header http.Header
	if session.Version.Modern() {
		request, header = request.WithParam("_meta", ownMeta(session.Version)), http.Header{mcp.HeaderMethod: {string(method)}}
	}
	res, err := c.Post(ctx, Request{Message: request, Session: session, Header: header})
	if e := AsError(err); e != nil && e.Fault == Rejected && e.Refusal.Failed && e.Refusal.ID.Matches(request.ID) && method != wire.Ping {
		return c.scrubbed(e.Refusal), "", nil
	}
	if err != nil {
		return wire.Message{}, "", err
	}
	defer res.Close()
	for {
		part, err := res.Next()
		switch {
		case errors.Is(err, io.EOF):
			return wire.Message{}, "", ErrEndedEarly
		case err != nil:
			return wire.Message{}, "", err
		case part.Message.Kind == wire.Request:
			if err := c.Decline(ctx, Session{cmp.Or(session.ID, res.SessionID()), session.Version}, part.Message); err != nil {
				return wire.Message{}, "", err
			}
			continue
		case !part.Answer:
			continue
		}
		if err := part.Hold(); err != nil {
			return wire.Message{}, "", err
		}
		return c.scrubbed(part.Message), res.SessionID(), nil
	}
}

// scrubbed hides any secret that an error echoes, before its text is cut or quoted and no longer matches.
func (c *Client) scrubbed(answer wire.Message) wire.Message {
	if !answer.Failed {
		return answer
	}
	return answer.WithErrorText(c.scrub(answer.ErrorText()))
}

// Decline answers a question that no client can be asked, so that the upstream does not wait.
func (c *Client) Decline(ctx context.Context, session Session, question wire.Message) error {
	refusal := &wire.Error{Code: wire.CodeInternal, Message: "the client cannot take a request on this connection"}
	answer := refusal.Response(question.ID)
	if question.Method == wire.Ping {
		answer = wire.Pong(question.ID)
	}
	if _, err := c.Post(ctx, Request{Message: answer, Session: session}); err != nil {
		return &Error{Fault: Broken, What: "asked a question and did not take the answer", Err: err}
	}
	return nil
}

// Diagnose looks into the failure of a POST or GET on a session, and returns
// a SessionLost error in its place if the upstream has forgotten that session.
//
// The specification has a server say so with 404. Many say 400, which is also
// their word for a bad request, and some say 404 for a method, a resource or a
// GET route that they lack. In these cases a ping on the session decides, as it
// does if the session is fresh from a heal.
func (c *Client) Diagnose(ctx context.Context, session Session, fresh bool, sent wire.Message, err error) error {
	e := AsError(err)
	if session.ID == "" || !refused(e) {
		return err
	}
	lost := &Error{Fault: SessionLost, Status: e.Status, What: "has lost the session"}
	answered := e.Refusal.Failed && (e.Refusal.ID != "" && e.Refusal.ID.Matches(sent.ID) || e.Refusal.ErrorCode() == wire.CodeMethodNotFound)
	if e.Status == http.StatusNotFound && (sent.Method == wire.CallTool || sent.Method == wire.Ping) && !answered && !fresh {
		return lost
	}
	if _, pingErr := c.Ask(ctx, session, wire.Ping, ""); refused(AsError(pingErr)) {
		return lost
	}
	return err
}

func refused(e *Error) bool {
	return e != nil && (e.Status == http.StatusBadRequest || e.Status == http.StatusNotFound)
}
