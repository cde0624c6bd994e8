// Package telemetry reports calls and verdicts to Prometheus and OpenTelemetry.
package telemetry

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// Metrics counts an instance's calls. No label has a value that a client can choose.
type Metrics struct {
	calls         *prometheus.CounterVec
	seconds       *prometheus.HistogramVec
	held          *prometheus.CounterVec
	heldSeconds   *prometheus.HistogramVec
	queuedSeconds *prometheus.HistogramVec
	overloaded    *prometheus.CounterVec
	handler       func() http.Handler
}

// methods get their own label value. Any other method is counted as "other".
var methods = []wire.Method{
	wire.CallTool, wire.ListTools, wire.Initialize, wire.Discover, wire.Ping, wire.ReadResource, wire.GetPrompt, wire.Complete, wire.Listen,
	wire.Subscribe, wire.Unsubscribe, wire.SetLevel, "prompts/list", "resources/list", "resources/templates/list",
}

func methodLabel(method wire.Method) string {
	if i := slices.Index(methods, method); i >= 0 {
		return string(methods[i])
	}
	return "other"
}

// NewMetrics returns an instance's metrics. Each scrape calls report and usage.
func NewMetrics(report func(context.Context) health.Report, usage func() Capacity) *Metrics {
	m := &Metrics{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "breakwater_calls_total", Help: "Calls that this instance has served."},
			[]string{"upstream", "method", "outcome"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "breakwater_call_duration_seconds", Help: "How long calls took, apart from subscriptions.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"upstream"}),
		held: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "breakwater_held_calls_total", Help: "Calls that have waited for a restarting upstream."},
			[]string{"upstream", "outcome"}),
		heldSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "breakwater_hold_duration_seconds", Help: "How long those calls waited.", Buckets: prometheus.ExponentialBuckets(0.25, 2, 10),
		}, []string{"upstream"}),
		queuedSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "breakwater_queue_duration_seconds", Help: "How long calls waited because of max_concurrency.", Buckets: prometheus.ExponentialBuckets(0.004, 4, 9),
		}, []string{"upstream"}),
		overloaded: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "breakwater_overloaded_total", Help: "Calls and streams that have failed because of one of the gateway's limits."},
			[]string{"upstream", "limit"}),
	}
	// A request that is refused before it is read has no upstream. Its series starts at 0, so that the alert's metric always exists.
	m.overloaded.WithLabelValues("", string(call.LimitBuffered))
	m.handler = sync.OnceValue(func() http.Handler { // a function that is never scraped need not pay for it
		registry := prometheus.NewRegistry()
		registry.MustRegister(m.calls, m.seconds, m.held, m.heldSeconds, m.queuedSeconds, m.overloaded, capacity(usage), verdicts(report))
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	})
	return m
}

// Count adds a call.
func (m *Metrics) Count(r call.Report) {
	m.calls.WithLabelValues(r.Upstream, methodLabel(r.Method), string(r.Outcome)).Inc()
	if r.Method != wire.Listen {
		m.seconds.WithLabelValues(r.Upstream).Observe(r.Took.Seconds())
	}
	if r.Queued > 0 {
		m.queuedSeconds.WithLabelValues(r.Upstream).Observe(r.Queued.Seconds())
	}
	if r.Limit != "" {
		m.CountOverload(r.Upstream, r.Limit)
	}
	if r.Waited > 0 {
		m.held.WithLabelValues(r.Upstream, string(r.Outcome)).Inc()
		m.heldSeconds.WithLabelValues(r.Upstream).Observe(r.Waited.Seconds())
	}
}

// CountOverload adds a call or a stream that has met a limit.
func (m *Metrics) CountOverload(upstream string, limit call.Limit) {
	m.overloaded.WithLabelValues(upstream, string(limit)).Inc()
}

func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler().ServeHTTP(w, r) }

// verdicts collects the health metrics. They come from the store, so they are the same on every instance.
type verdicts func(context.Context) health.Report

var (
	storeUp       = prometheus.NewDesc("breakwater_store_up", "1 if this instance can read Redis.", nil, nil)
	schedulerUp   = prometheus.NewDesc("breakwater_scheduler_up", "1 if some scheduler is running.", nil, nil)
	configOK      = prometheus.NewDesc("breakwater_config_ok", "1 if this instance's config file is valid and in use.", nil, nil)
	upstreamLevel = prometheus.NewDesc("breakwater_upstream_health", "1 for the level that an upstream is at.", []string{"upstream", "level"}, nil)
	callable      = prometheus.NewDesc("breakwater_upstream_callable", "1 if calls to the upstream are let through.", []string{"upstream"}, nil)
	circuitOpen   = prometheus.NewDesc("breakwater_upstream_circuit_open", "1 unless the upstream's circuit is closed.", []string{"upstream"}, nil)
	tools         = prometheus.NewDesc("breakwater_upstream_tools", "The number of tools in the upstream's catalogue.", []string{"upstream"}, nil)
	failingTools  = perUpstream("breakwater_upstream_failing_tools", "Pairs of a caller and a tool whose calls are refused for a while, because they keep failing.")
	sessionResets = prometheus.NewDesc("breakwater_upstream_session_resets_total", "Sessions that were replaced, and so lost their state.", []string{"upstream"}, nil)
	endpointUp    = prometheus.NewDesc("breakwater_endpoint_up", "1 if the replica takes calls.", []string{"upstream", "endpoint"}, nil)
	endpointOpen  = prometheus.NewDesc("breakwater_endpoint_circuit_open", "1 unless the replica's circuit is closed.", []string{"upstream", "endpoint"}, nil)
	tokenExpires  = prometheus.NewDesc("breakwater_upstream_token_expiry_timestamp_seconds", "When the upstream's token expires.", []string{"upstream"}, nil)
)

// Describe implements prometheus.Collector.
func (verdicts) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{storeUp, schedulerUp, configOK, upstreamLevel, callable, circuitOpen, tools, failingTools, sessionResets, endpointUp, endpointOpen, tokenExpires} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (v verdicts) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag := func(desc *prometheus.Desc, on bool, labels ...string) {
		value := 0.0
		if on {
			value = 1
		}
		gauge(desc, value, labels...)
	}
	r := v(context.Background())
	flag(storeUp, r.Store.Status == "ok")
	flag(configOK, r.Config.Status == "ok")
	if r.Store.Status == "ok" {
		flag(schedulerUp, r.Scheduler.Status == "running")
	}
	for _, e := range r.Upstreams {
		for _, level := range []health.Level{health.Healthy, health.Degraded, health.Unhealthy} {
			flag(upstreamLevel, e.Health.Level == level, e.Name, string(level))
		}
		flag(callable, e.Callable, e.Name)
		flag(circuitOpen, e.Circuit != breaker.Closed, e.Name)
		gauge(tools, float64(e.Tools), e.Name)
		gauge(failingTools, float64(len(e.FailingTools)), e.Name)
		out <- prometheus.MustNewConstMetric(sessionResets, prometheus.CounterValue, float64(e.Counters.SessionResets), e.Name)
		for _, endpoint := range e.Endpoints {
			flag(endpointUp, endpoint.Up(), e.Name, endpoint.Address)
			flag(endpointOpen, endpoint.Circuit != breaker.Closed, e.Name, endpoint.Address)
		}
		if !e.TokenExpiresAt.IsZero() {
			gauge(tokenExpires, float64(e.TokenExpiresAt.Unix()), e.Name)
		}
	}
}
