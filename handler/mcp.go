package handler

import (
	"errors"
	"net/http"
	"strings"

	"example.com/breakwater/internal/gateway"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
)

func (h *handler) serveMCP(w http.ResponseWriter, r *http.Request) {
	who, err := h.Callers.Identify(r.Context(), bearer(r))
	if err != nil {
		h.refuseCaller(w, r, err)
		return
	}
	req := gateway.Request{Upstream: strings.Trim(strings.TrimPrefix(r.URL.Path, "/mcp"), "/"), Caller: who, Header: r.Header, Platform: platform.Of(r.Context())}
	if req.Upstream == "" && r.URL.RawQuery != "" && r.URL.Query().Has("upstreams") {
		req.Only = strings.FieldsFunc(strings.Join(r.URL.Query()["upstreams"], ","), func(c rune) bool { return c == ',' || c == ' ' })
	}
	out := newReply(w, r)
	defer out.close()

	var id wire.ID
	switch r.Method {
	case http.MethodPost:
		id, err = h.post(r, req, out)
	case http.MethodGet:
		out.acceptStreamOnly()
		if err = h.Gateway.Get(r.Context(), req, out); err == nil {
			err = out.flushStream()
		}
	case http.MethodDelete:
		if err = h.Gateway.Delete(r.Context(), req); err == nil {
			out.status(http.StatusNoContent)
		}
	default:
		err = &gateway.Refusal{Status: http.StatusMethodNotAllowed, Message: "an MCP endpoint takes POST, GET and DELETE"}
	}
	switch failure, _ := errors.AsType[*gateway.Failure](err); {
	case err == nil:
	case clientLeft(r, err):
		out.abandon()
	case failure != nil && failure.Unwanted && out.stream:
		_ = out.flushStream() // which ends without an answer
	default:
		out.fail(h.translate(err, id))
	}
}

// post serves a posted body, and returns the id of its request, if it is one.
func (h *handler) post(r *http.Request, req gateway.Request, out *reply) (wire.ID, error) {
	raw, err := readBody(out.control, r)
	if err != nil {
		return "", err
	}
	body, err := wire.Decode(raw)
	if err != nil {
		return "", err
	}
	if body.Batch {
		return "", h.postBatch(r, req, body.Messages, out)
	}
	m := body.Messages[0]
	if m.Kind != wire.Request {
		if err = h.Gateway.Post(r.Context(), req, m, out); err == nil {
			out.status(http.StatusAccepted)
		}
		return "", err
	}
	if !m.Method.IsHandshake() { // the answer to initialize has to set a header, and that to discover a status
		out.keepAlive()
	}
	return m.ID, h.Gateway.Post(r.Context(), req, m, out)
}
