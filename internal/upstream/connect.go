package upstream

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// discoverWait is how long server/discover may go unanswered before initialize is tried too.
const discoverWait = 3 * time.Second

// Connect finds a protocol revision that works, unless one is pinned, and makes its handshake.
// With an error, the handshake may hold a session that is half open.
func (c Client) Connect(ctx context.Context, pinned wire.Version) (handshake Handshake, err error) {
	switch {
	case pinned.Modern():
		handshake, err = c.Discover(ctx)
	case pinned != "":
		handshake, err = initializeOwn(ctx, c.Initialize, pinned)
	default:
		handshake, err = c.connectInEitherEra(ctx)
	}
	e := AsError(err)
	if !IsRejection(err) || e.Status < http.StatusBadRequest {
		return handshake, err
	}
	if c.speaksHTTPWithSSE(ctx) {
		err = &Error{Fault: WrongAddress, Status: e.Status, Setting: "type", Description: "speaks the older HTTP+SSE transport, for which its entry needs type: sse"}
	}
	return handshake, err
}

// initializeOwn makes the gateway's own legacy handshake. Some servers refuse a capability that they do
// not know, so after a refusal the gateway tries again without any, as a plain client would. The error is that of the first try.
func initializeOwn(ctx context.Context, initialize func(context.Context, string) (Handshake, error), version wire.Version) (Handshake, error) {
	const params = `{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`
	handshake, err := initialize(ctx, fmt.Sprintf(params, version, ownCapabilities, ownInfo))
	if !hasFault(err, Rejected) || handshake.ID != "" {
		return handshake, err
	}
	handshake, plainErr := initialize(ctx, fmt.Sprintf(params, version, "{}", ownInfo))
	if IsRejection(plainErr) {
		return handshake, err
	}
	return handshake, plainErr
}

// connectInEitherEra tries server/discover and then initialize. Legacy servers meet a method
// that they do not know with any status, with a dropped connection, or with silence.
func (c Client) connectInEitherEra(ctx context.Context) (Handshake, error) {
	var (
		discovered  Handshake
		discoverErr error
	)
	discovering, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		discovered, discoverErr = c.Discover(discovering)
	}()
	defer func() {
		stop()
		<-done
	}()
	select {
	case <-done:
		if !MayConcernOneMethod(discoverErr) && !throttledWithoutPause(discoverErr) {
			return discovered, discoverErr
		}
	case <-time.After(discoverWait):
	}

	handshake, err := initializeOwn(ctx, c.InitializeAnyRevision, wire.LatestLegacy)
	if !IsRejection(err) || handshake.ID != "" {
		return handshake, err
	}
	<-done // it may be a modern server that is slow
	if IsRejection(discoverErr) || hasFault(discoverErr, Timeout) {
		return handshake, err
	}
	return discovered, discoverErr
}

// MayConcernOneMethod reports whether err is a failure after which a request with another method may still work.
func MayConcernOneMethod(err error) bool {
	e := AsError(err)
	if e == nil || e.RetryAfter > 0 {
		return false
	}
	switch e.Fault {
	case Unreachable, Throttled, NoCredentials, IssuerUnavailable, Abandoned, NoDescriptor, NoMemory:
		return false
	default:
		return true
	}
}

// MayBeFull reports whether a handshake has failed as it might at a server that allows only one session.
func MayBeFull(err error) bool {
	e := AsError(err)
	if e == nil || e.RefusesParams() {
		return false
	}
	switch e.Fault {
	case Rejected, WrongAddress, Forbidden, ServerError, Broken:
		return true
	default:
		return throttledWithoutPause(e)
	}
}

// throttledWithoutPause reports whether err is a 429 that names no time to wait. Servers also use that for other refusals.
func throttledWithoutPause(err error) bool {
	e := AsError(err)
	return e != nil && e.Fault == Throttled && e.RetryAfter == 0
}

// MayTakeOneHandshake reports whether a handshake was refused as an invalid request, and not because the server is full. A server that
// allows only one handshake in its lifetime answers that way. Ending its session would leave it unable to serve anyone.
func MayTakeOneHandshake(err error) bool {
	e := AsError(err)
	return e != nil && e.Body.ErrorCode() == wire.CodeInvalidRequest
}

// RefusesParams reports whether a handshake was refused because of what it asked for.
func (e *Error) RefusesParams() bool {
	code := e.Body.ErrorCode()
	return code == wire.CodeInvalidParams || code == wire.CodeUnsupportedVersion
}

// InitializeAnyRevision is Initialize that asks for each older revision in turn if the upstream refuses the
// one in params. A server should answer with a revision of its own instead. The error is that of the first try.
func (c Client) InitializeAnyRevision(ctx context.Context, params string) (Handshake, error) {
	handshake, err := c.Initialize(ctx, params)
	request := wire.NewRequest("0", wire.Initialize, params)
	for _, older := range wire.Version(request.Param("protocolVersion")).Older() {
		if !hasFault(err, Rejected) {
			break
		}
		c.EndSession(ctx, handshake.Session)
		var refused error
		handshake, refused = c.Initialize(ctx, request.WithParam("protocolVersion", wire.Quote(string(older))).Params)
		if !IsRejection(refused) {
			err = refused
		}
	}
	return handshake, err
}

// speaksHTTPWithSSE reports whether a GET begins as the transport of 2024-11-05 does, with an endpoint event.
func (c Client) speaksHTTPWithSSE(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, discoverWait)
	defer cancel()
	res, err := c.OpenStream(ctx, Request{}, "")
	if err != nil {
		return false
	}
	defer res.Close()
	first, err := res.next()
	return err == nil && first.Event.Name == "endpoint"
}
