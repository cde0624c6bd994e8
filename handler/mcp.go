package handler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// mcpAPI serves /mcp and the routes below it. It makes a Call of each request, and hands that to the gateway's layers.
type mcpAPI struct {
	gateway   call.Gateway
	access    *access
	responder errorResponder
	log       *slog.Logger
}

func (a *mcpAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	who, err := a.access.callerOf(r)
	if err == nil && !who.Resource.Covers(r.URL.Path) {
		err = caller.ErrOtherResource
	}
	if err != nil {
		a.refuseCaller(w, r, err)
		return
	}
	c := call.Call{Header: r.Header, Client: call.Client{Caller: who, Route: routeOf(r.URL), Platform: platform.Of(r.Context())}}
	c.Client.Route.Base = a.access.guard.publicURL(r)
	out := newResponseWriter(w, r)
	defer out.close()

	ctx, account := a.gateway.Memory.Open(r.Context(), string(who.Name))
	defer account.Close()

	var id wire.ID
	switch r.Method {
	case http.MethodPost:
		id, err = a.post(ctx, r, c, out)
	case http.MethodGet:
		out.acceptStreamOnly()
		if err = a.gateway.Get.Serve(ctx, out, c); err == nil {
			err = out.flushStream()
		}
	case http.MethodDelete:
		if err = a.gateway.Delete.Serve(ctx, out, c); err == nil {
			out.status(http.StatusNoContent)
		}
	default:
		err = &call.Refusal{Status: http.StatusMethodNotAllowed, Message: "an MCP endpoint takes POST, GET and DELETE"}
	}
	if err == nil {
		return
	}
	failure, _ := errors.AsType[*call.Failure](err)
	switch {
	case errors.Is(err, call.ErrFinished):
		out.status(http.StatusNoContent) // this tells the client of an event stream not to come back
	case errors.Is(err, caller.ErrRevoked): // the request's round trip has only now brought the revocation
		refusal := a.responder.responseFor(err, id)
		refusal.header["WWW-Authenticate"] = a.challenge(r, err)
		out.fail(refusal)
	case clientLeft(r, err):
		out.abandon()
	case failure != nil && failure.Unwanted && out.stream:
		_ = out.flushStream() // the stream ends without an answer
	default:
		out.fail(a.responder.responseFor(err, id))
	}
}

// isMCP reports whether a path is /mcp, /mcp/{name} or /mcp/sets/{name}, with or without a slash at its end.
func isMCP(path string) bool {
	name, below := strings.CutPrefix(strings.TrimSuffix(path, "/"), "/mcp/")
	name = strings.TrimPrefix(name, setsPrefix)
	return name == "/mcp" && !below || below && name != "" && !strings.Contains(name, "/")
}

// setsPrefix follows /mcp/ in the path of a tool set. /mcp/sets by itself is the upstream called "sets".
const setsPrefix = "sets/"

func routeOf(u *url.URL) (route call.Route) {
	route.Upstream = strings.Trim(strings.TrimPrefix(u.Path, "/mcp"), "/")
	if set, isSet := strings.CutPrefix(route.Upstream, setsPrefix); isSet {
		route.Upstream, route.Set = "", set
	}
	if !route.Aggregated() || u.RawQuery == "" {
		return route
	}
	query := u.Query()
	if query.Has("upstreams") {
		route.Only = strings.FieldsFunc(strings.Join(query["upstreams"], ","), func(c rune) bool { return c == ',' || c == ' ' })
	}
	route.Search = isOn(query, "search")
	return route
}

// isOn reads a parameter that needs no value.
func isOn(query url.Values, name string) bool {
	return query.Has(name) && !slices.Contains([]string{"false", "0", "no", "off"}, strings.ToLower(query.Get(name)))
}

// post serves a posted body, and returns the id of its request, if it is one.
func (a *mcpAPI) post(ctx context.Context, r *http.Request, c call.Call, out *responseWriter) (wire.ID, error) {
	raw, err := readBody(ctx, out.control, r)
	if unread, ok := errors.AsType[*noMemory](err); ok {
		if m := unread.envelope; m.Kind == wire.Request {
			c = c.With(m)
		}
		return c.Message.ID, a.gateway.Unread.Serve(ctx, out, c)
	} else if err != nil {
		return "", err
	}
	body, err := wire.Decode(raw)
	if err != nil {
		return "", err
	}
	if body.Batch {
		return "", a.postBatch(ctx, r, c, body.Messages, out)
	}
	m := body.Messages[0]
	if m.Kind != wire.Request {
		if err = a.gateway.Post.Serve(ctx, out, c.With(m)); err == nil {
			out.status(http.StatusAccepted)
		}
		return "", err
	}
	if !m.Method.IsHandshake() { // a handshake must not begin a stream: initialize sets a header, and discover may need a status
		out.keepAlive()
	}
	return m.ID, a.gateway.Post.Serve(ctx, out, c.With(m))
}

// refuseCaller answers a request whose credential is missing or not valid, and says where to get one.
func (a *mcpAPI) refuseCaller(w http.ResponseWriter, r *http.Request, err error) {
	status, message := a.responder.statusOf(err)
	setHeaders(w, headersFor(status, err))
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", a.challenge(r, err))
	}
	a.log.Info("a caller was refused", "upstream", fmt.Sprintf("%.80s", routeOf(r.URL).Upstream), "because", message)
	http.Error(w, message, status)
}

// challenge returns the WWW-Authenticate header for a refused credential.
func (a *mcpAPI) challenge(r *http.Request, err error) string {
	challenge := []string{`realm="breakwater"`}
	if !errors.Is(err, caller.ErrNoCredential) {
		challenge = append(challenge, `error="invalid_token"`)
	}
	if issuers, scopes := a.access.issuers(); issuers != nil {
		challenge = append(challenge, fmt.Sprintf("resource_metadata=%q", a.access.guard.publicURL(r)+resourcePath+r.URL.EscapedPath()+queryOf(r)))
		if len(scopes) > 0 {
			challenge = append(challenge, fmt.Sprintf("scope=%q", strings.Join(scopes, " ")))
		}
	}
	return "Bearer " + strings.Join(challenge, ", ")
}
