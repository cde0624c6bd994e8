// Package local writes the answers that the gateway gives by itself, in the client's era.
package local

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream/catalogue"
)

// cacheFor is short, because a client without a stream learns of a change in no other way.
const cacheFor = 10 * time.Second

// Deliver writes an answer that is already in the client's era. In the modern era some errors need an HTTP status, and are returned.
func Deliver(w call.ResponseWriter, c call.Call, answer wire.Message) error {
	if c.Client.Era == call.Modern && answer.Failed {
		if status := era.Status(answer.ErrorCode()); status != http.StatusOK {
			return &call.Rejection{Status: status, Body: answer}
		}
	}
	return w.Answer(sse.Event{Data: answer.Raw}, false)
}

// Result answers a request with a result, given as JSON text.
func Result(w call.ResponseWriter, c call.Call, result string) error {
	answer := wire.NewResult(c.Message.ID, result)
	if c.Message.Method.IsHandshake() {
		answer = LimitCapabilities(c, answer)
	}
	return deliverLocal(w, c, answer)
}

// Error answers a request with a JSON-RPC error.
func Error(w call.ResponseWriter, c call.Call, code wire.Code, format string, args ...any) error {
	return deliverLocal(w, c, (&wire.Error{Code: code, Message: fmt.Sprintf(format, args...)}).Response(c.Message.ID))
}

func deliverLocal(w call.ResponseWriter, c call.Call, answer wire.Message) error {
	return Deliver(w, c, inClientsEra(c, answer))
}

func inClientsEra(c call.Call, answer wire.Message) wire.Message {
	if c.Client.Era == call.Legacy {
		return answer
	}
	return era.ForModern(answer, c.Message, era.Caching{For: cacheFor, Public: !c.Client.Caller.Private})
}

// ToolError answers a tool call with a result that has isError set.
func ToolError(w call.ResponseWriter, c call.Call, text string) error {
	return Result(w, c, `{"content":[{"type":"text","text":`+wire.Quote(text)+`}],"isError":true}`)
}

// ToolResult answers a tool call with a JSON object, both as structured content and as text.
func ToolResult(w call.ResponseWriter, c call.Call, object string) error {
	return Result(w, c, `{"content":[{"type":"text","text":`+wire.Quote(object)+`}],"structuredContent":`+object+`}`)
}

// ResourceNotFound answers a request about a URI that no upstream has.
func ResourceNotFound(w call.ResponseWriter, c call.Call, uri string) error {
	e := &wire.Error{Code: wire.CodeResourceNotFound, Message: "no upstream is known to have this resource", Data: []byte(wire.Object("uri", uri))}
	return deliverLocal(w, c, e.Response(c.Message.ID))
}

// Check validates a modern request as a modern server would. It is for a request that will not reach such a server.
func Check(c call.Call) error {
	if c.Client.Era == call.Legacy || c.Message.Kind != wire.Request {
		return nil
	}
	switch e := era.Check(c.Message); {
	case e == nil:
		return nil
	case e.Code == wire.CodeMethodNotFound:
		return &call.Rejection{Status: http.StatusNotFound, Body: e.Response(c.Message.ID)}
	default:
		return e
	}
}

// List answers a listing with all of its entries in one page.
func List(w call.ResponseWriter, c call.Call, kind catalogue.Kind, entries []catalogue.Entry) error {
	return ListJoined(w, c, kind, Join(c.Client.Era, kind, entries))
}

// Join returns the entries of a listing for a client of the given era, with commas between them.
func Join(clients call.Era, kind catalogue.Kind, entries []catalogue.Entry) string {
	texts := make([]string, len(entries))
	for i, entry := range entries {
		texts[i] = entry.Raw
		if clients == call.Legacy && kind == catalogue.Tools {
			texts[i] = era.LegacyTool(entry.Raw)
		}
	}
	return strings.Join(texts, ",")
}

// ListJoined is List for entries from Join. It does not copy a large listing, so many requests can share one.
func ListJoined(w call.ResponseWriter, c call.Call, kind catalogue.Kind, joined string) error {
	if c.Message.Param("cursor") != "" {
		return Error(w, c, wire.CodeInvalidParams, "this listing has one page; ask without a cursor")
	}
	empty := inClientsEra(c, wire.NewResult(c.Message.ID, `{"`+string(kind)+`":[]}`))
	split := empty.Get("result."+string(kind)).Index + len("[")
	head, tail := empty.Raw[:split], empty.Raw[split:]
	if len(joined) <= memory.Small || w.Rewrites(head) {
		return w.Answer(sse.Event{Data: slices.Concat(head, []byte(joined), tail)}, false)
	}
	rest := io.MultiReader(struct{ io.Reader }{strings.NewReader(joined)}, bytes.NewReader(tail)) // the struct hides strings.Reader's WriteTo, which would copy the text
	return w.Answer(sse.Event{Data: head, Rest: rest, RestSize: int64(len(joined) + len(tail))}, false)
}

// SetLevel answers logging/setLevel. The level is stored, and each upstream gets it with a later request.
func SetLevel(ctx context.Context, w call.ResponseWriter, c call.Call, sessions *upstreamsession.Manager) error {
	if level := c.Message.Param("level"); !era.ValidLevel(level) {
		return Error(w, c, wire.CodeInvalidParams, "%.40q is no log level", level)
	}
	c.Client.Session.Note(ctx, session.ChangesOf(c.Message))
	sessions.WakeStream(ctx, c)
	_ = clock.Sleep(ctx, fleet.CacheTTL) // the next call may reach an instance that has just cached the session
	return Result(w, c, "{}")
}
