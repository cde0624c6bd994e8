package upstream

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/wire"
)

// Call makes a request of the gateway's own, and returns the answer, which may
// be a JSON-RPC error. params is JSON text, or "" for none.
func (c Client) Call(ctx context.Context, session Session, method wire.Method, params string) (wire.Message, error) {
	answer, _, err := c.call(ctx, session, method, params)
	return answer, err
}

// call also returns the response, which is closed. It is nil if the answer came in any other way.
func (c Client) call(ctx context.Context, session Session, method wire.Method, params string) (wire.Message, *Response, error) {
	request := ownRequest(session, method, params)
	res, err := c.Post(ctx, request)
	if errors.Is(err, ErrAnswerOnStream) && session.Version.Legacy() {
		answer, err := c.callOnStream(ctx, request)
		return answer, nil, err
	}
	if hasFault(err, Rejected) && method != wire.Ping {
		if e := AsError(err); e.Answers(request.Message.ID) {
			return e.Body, nil, nil
		}
	}
	if err != nil {
		return wire.Message{}, nil, err
	}
	answer, err := c.readAnswer(ctx, res, res.Session())
	return answer, res, err
}

func ownRequest(session Session, method wire.Method, params string) Request {
	// Some servers take only numbers of 32 bits as ids. A large id does not clash with the ids of the session's client.
	id := wire.ID(strconv.Itoa(1<<30 + rand.N(1<<30))) //nolint:gosec // it needs no secrecy
	request := Request{Message: wire.NewRequest(id, method, params), Session: session}
	if session.Version.Modern() {
		request.Message, request.Header = request.Message.WithParam("_meta", ownMeta(session.Version)), http.Header{mcp.HeaderMethod: {string(method)}}
	}
	return request
}

// readAnswer reads the answer to one of the gateway's own requests, and closes the response.
func (c Client) readAnswer(ctx context.Context, res *Response, session Session) (wire.Message, error) {
	defer res.Close()
	answer, err := res.ReadFrames(questionsTo(func(question Frame) error { return c.Decline(ctx, session, question.Message) }))
	if err == nil {
		err = answer.bufferUpTo(maxOwnAnswer)
	}
	if err != nil {
		return wire.Message{}, err
	}
	return answer.Message, nil
}

// CollectQuestions makes a harmless request, and passes the questions that come with its response to handle.
func (c Client) CollectQuestions(ctx context.Context, session Session, handle func(question Frame) error) error {
	res, err := c.Post(ctx, ownRequest(session, wire.ListTools, "{}"))
	if err != nil {
		return err
	}
	defer res.Close()
	_, err = res.ReadFrames(questionsTo(handle))
	return err
}

func questionsTo(handle func(Frame) error) func(Frame) error {
	return func(frame Frame) error {
		if frame.Message.Kind != wire.Request {
			return nil
		}
		return handle(frame)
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
