package handler

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gorilla/mux"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/platform"
)

// healthAPI serves the probes of this instance, the health of the upstreams, and the metrics.
type healthAPI struct {
	monitor *health.Monitor
	drain   *platform.Drain
	metrics http.Handler
	access  *access
}

func newHealthAPI(o Options, who *access) healthAPI {
	return healthAPI{o.Monitor, o.Gateway.Drain, o.Metrics, who}
}

func (healthAPI) serveLiveness(w http.ResponseWriter, _ *http.Request) {
	writeText(w, http.StatusOK, "ok")
}

// serveReadiness does not ask the store. An instance starts only once it has
// read from it, and then goes on serving without it.
func (a healthAPI) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if a.drain.Announced() {
		writeText(w, http.StatusServiceUnavailable, "shutting down")
		return
	}
	writeText(w, http.StatusOK, "ready")
}

// report answers 200 whatever the health of the upstreams. A request without a token gets only the totals.
func (a healthAPI) report(w http.ResponseWriter, r *http.Request) error {
	refusal := a.access.authorize(r, viewHealth)
	if refusal != nil && !errors.Is(refusal, errNoToken) {
		return refusal
	}
	report := a.monitor.Report(r.Context())
	if refusal != nil {
		report = report.Public()
	}
	body := encodeJSON(report)
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(body))
	w.Header().Set("ETag", tag)
	w.Header().Add("Vary", "Authorization")
	w.Header().Add("Vary", "Cookie")
	if known := r.Header.Get("If-None-Match"); strings.Contains(known, tag) || known == "*" {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	writeEncoded(w, http.StatusOK, body)
	return nil
}

// entry answers with one upstream's health, and with an HTTP status that an uptime monitor can act on.
func (a healthAPI) entry(w http.ResponseWriter, r *http.Request) error {
	entry, err := a.monitor.Entry(r.Context(), mux.Vars(r)["name"])
	if err != nil {
		return err
	}
	strict, status := isOn(r.URL.Query(), "strict"), http.StatusOK
	if entry.Health.Level == health.Unhealthy || strict && !entry.Callable {
		status = http.StatusServiceUnavailable
	}
	writeEncoded(w, status, encodeJSON(entry))
	return nil
}

func (a healthAPI) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	a.metrics.ServeHTTP(w, r)
	return nil
}
