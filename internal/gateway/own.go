package gateway

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
)

// These are the answers that the gateway gives by itself, in its client's era.

// ownTTL is short, since a client without a stream learns of a change in no other way.
const ownTTL = 10 * time.Second

func send(reply Reply, m wire.Message) error { return reply.Send(sse.Event{Data: m.Raw}) }

// deliver gives an answer. In the modern era, some errors have a status.
func (r route) deliver(reply Reply, answer wire.Message) error {
	if r.modern && answer.Failed {
		if status := era.Status(answer.ErrorCode()); status != http.StatusOK {
			return &Rejection{status, answer}
		}
	}
	return reply.Answer(sse.Event{Data: answer.Raw}, false)
}

// succeed answers a request with a result.
func (r route) succeed(reply Reply, m wire.Message, result string) error {
	answer := wire.NewResult(m.ID, result)
	if m.Method.IsHandshake() {
		answer = r.deliverable(answer)
	}
	if r.modern {
		answer = era.ForModern(answer, m, era.Caching{For: ownTTL, Public: !r.Caller.Private})
	}
	return r.deliver(reply, answer)
}

// refuse answers a request with a JSON-RPC error.
func (r route) refuse(reply Reply, m wire.Message, e *wire.Error) error {
	answer := e.Response(m.ID)
	if r.modern {
		answer = era.ForModern(answer, m, era.Caching{})
	}
	return r.deliver(reply, answer)
}

func invalidParams(format string, args ...any) *wire.Error {
	return &wire.Error{Code: wire.CodeInvalidParams, Message: fmt.Sprintf(format, args...)}
}

// checkAsServer makes the checks that are a modern server's, for a request that will reach none.
func (r route) checkAsServer(m wire.Message) error {
	if !r.modern || m.Kind != wire.Request {
		return nil
	}
	switch e := era.Check(m); {
	case e == nil:
		return nil
	case e.Code == wire.CodeMethodNotFound:
		return &Rejection{http.StatusNotFound, e.Response(m.ID)}
	default:
		return e
	}
}

// greet answers initialize or server/discover from a greeting of either era. A legacy session opens as o says.
func (r route) greet(ctx context.Context, reply Reply, m wire.Message, greeting string, o session.Opening) error {
	if r.modern {
		return r.succeed(reply, m, era.DiscoverResult(greeting))
	}
	var result string
	result, o.Version = era.InitializeResult(greeting, wire.Version(m.Param("protocolVersion")))
	if o.Caller, o.Params = r.Caller.Name, r.offerable(m).Params; !m.Get("params").IsObject() {
		return r.refuse(reply, m, invalidParams("initialize needs params"))
	}
	id, err := r.gateway.Sessions.Open(ctx, o)
	if err != nil {
		return err
	}
	reply.SetSession(id)
	return r.succeed(reply, m, result)
}

// setLevel notes a log level that the gateway passes on by itself.
func (r route) setLevel(ctx context.Context, m wire.Message, reply Reply) error {
	if !era.ValidLevel(m.Param("level")) {
		return r.refuse(reply, m, invalidParams("%.40q is no log level", m.Param("level")))
	}
	r.session.Note(ctx, session.ChangesOf(m))
	r.nudge(ctx)
	_ = clock.Sleep(ctx, fleet.CacheTTL) // the next call may land on an instance that has just read the session
	return r.succeed(reply, m, "{}")
}

// page is a whole listing, as one page of a result.
type page struct {
	kind   catalogue.Kind
	legacy bool
	text   strings.Builder
}

func (p *page) add(entry string) {
	if p.text.Len() > 0 {
		p.text.WriteByte(',')
	}
	if p.legacy && p.kind == catalogue.Tools {
		entry = era.LegacyTool(entry)
	}
	p.text.WriteString(entry)
}

func (r route) list(reply Reply, m wire.Message, p *page) error {
	if m.Param("cursor") != "" {
		return r.refuse(reply, m, invalidParams("this listing has one page; ask without a cursor"))
	}
	return r.succeed(reply, m, `{"`+string(p.kind)+`":[`+p.text.String()+`]}`)
}
