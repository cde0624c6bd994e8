// Package handler is the gateway's HTTP surface: its routes, the decoding of
// requests, and the one place where errors become responses.
package handler

import (
	"log/slog"
	"net/http"

	"github.com/gorilla/mux"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/gateway"
	"example.com/breakwater/internal/session"
	"example.com/breakwater/internal/wire"
)

type handler struct {
	gateway *gateway.Gateway
	log     *slog.Logger
}

// New returns the handler for all of the gateway's routes.
func New(g *gateway.Gateway, settings config.Settings, log *slog.Logger) http.Handler {
	h := &handler{gateway: g, log: log}
	guard := newGuard(settings)

	// Cleaning a path means redirecting, which MCP clients follow badly or not at all.
	router := mux.NewRouter().SkipClean(true)
	mcp := guard.protect(http.HandlerFunc(h.serveMCP))
	router.Handle("/mcp/{name}", mcp)
	router.Handle("/mcp/{name}/", mcp)
	router.HandleFunc("/healthz", h.serveLiveness).Methods(http.MethodGet, http.MethodHead)
	router.HandleFunc("/readyz", h.serveReadiness).Methods(http.MethodGet, http.MethodHead)
	router.NotFoundHandler = guard.protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "there is nothing here; each upstream is served at /mcp/NAME", http.StatusNotFound)
	}))
	return router
}

func (h *handler) serveLiveness(w http.ResponseWriter, _ *http.Request) {
	writeText(w, http.StatusOK, "ok")
}

// serveReadiness does not ask the store. An instance starts only once it has
// read from it, and then goes on serving without it.
func (h *handler) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if h.gateway.Draining() {
		writeText(w, http.StatusServiceUnavailable, "shutting down")
		return
	}
	writeText(w, http.StatusOK, "ready")
}

func (h *handler) serveMCP(w http.ResponseWriter, r *http.Request) {
	req := gateway.Request{Upstream: mux.Vars(r)["name"], Caller: session.Anonymous, Header: r.Header}
	out := newReply(w, r)
	defer out.close()

	var id wire.ID
	var err error
	switch r.Method {
	case http.MethodPost:
		id, err = h.post(r, req, out)
	case http.MethodGet:
		out.acceptStreamOnly()
		if err = h.gateway.Get(r.Context(), req, out); err == nil {
			err = out.flushStream()
		}
	case http.MethodDelete:
		if err = h.gateway.Delete(r.Context(), req); err == nil {
			out.status(http.StatusNoContent)
		}
	default:
		err = &gateway.Refusal{Status: http.StatusMethodNotAllowed, Message: "an MCP endpoint takes POST, GET and DELETE"}
	}
	switch {
	case err == nil:
	case clientLeft(r, err):
		out.abandon()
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
		if err = h.gateway.Post(r.Context(), req, m, out); err == nil {
			out.status(http.StatusAccepted)
		}
		return "", err
	}
	if !m.Method.Greets() { // the answer to initialize has to set a header, and that to discover a status
		out.keepAlive()
	}
	return m.ID, h.gateway.Post(r.Context(), req, m, out)
}
