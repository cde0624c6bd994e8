// Package connect is the layer for upstreams that take each caller's own credentials. It stops
// the call of a caller who has none, and has the client ask its user to connect, if the client can.
package connect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// connectWait is how long a call waits for a user who has agreed to open the link. Clients repeat the call as soon
// as the browser opens. It is shorter than the timeouts of common clients and of API Gateway.
const connectWait = 20 * time.Second

// Layer guards the calls that Next serves.
type Layer struct{ Next call.Handler }

// Serve implements call.Handler.
func (l Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.Upstream.Credential.Account == nil {
		return l.Next.Serve(ctx, w, c)
	}
	if c.Client.Caller.IsAnonymous() {
		return refuseAnonymous(c)
	}
	response := era.NotAsked
	if c.Client.Era == call.Modern {
		response, c.Message = era.TakeURLResponse(c.Message)
	}
	err := c.Explain(check(ctx, c, response))
	if err == nil {
		err = l.Next.Serve(ctx, w, c)
	}
	if failure, ok := errors.AsType[*call.Failure](err); ok && failure.Reason == reason.NeedsSignIn && response == era.NotAsked {
		asking := *failure // a kept call shares its failure among requests
		asking.Elicit = urlRequestFor(c, failure)
		return &asking
	}
	return err
}

// check returns why the caller's account cannot be used. It returns nil if the whole upstream is blocked, since a later layer then gives that more useful reason.
func check(ctx context.Context, c call.Call, response era.URLResponse) error {
	account := c.Upstream.Credential.Account
	if c.Upstream.Blocked() != nil {
		return nil
	}
	if response == era.Accepted {
		waiting, cancel := context.WithTimeout(ctx, connectWait)
		defer cancel()
		_ = clock.Poll(waiting, func() bool { return account.IsReady(ctx) }) // when the time is up, the call is tried as it is
	}
	return account.Check(ctx)
}

// urlRequestFor returns nil if the client is to get the plain error, which has the link too.
func urlRequestFor(c call.Call, failure *call.Failure) era.URLRequest {
	switch {
	case !era.Continuable(c.Message.Method), failure.Executed != call.ExecutedNo: // a client repeats the request once its user has opened the link
		return nil
	case c.Client.Era == call.Modern:
		return era.ModernURLRequest(c.Message)
	default:
		record := c.Client.Session.Record()
		return era.LegacyURLRequest(record.Params, record.Version)
	}
}

func refuseAnonymous(c call.Call) error {
	message := fmt.Sprintf("Upstream %q takes each caller's own account, and this client has not said who is calling. Sign in to the gateway, or give the client a key.", c.Upstream.Name)
	if c.Message.Kind != wire.Request {
		return &call.Refusal{Status: http.StatusForbidden, Message: message}
	}
	return &call.Failure{ID: c.Message.ID, Upstream: c.Upstream.Name, Reason: reason.Denied, Executed: call.ExecutedNo, Message: message}
}
