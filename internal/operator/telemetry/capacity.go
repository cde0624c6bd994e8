package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/fleet/concurrency"
)

// Capacity is how much of each of its limits an instance is using. The maps are by upstream.
type Capacity struct {
	// Held counts the calls that wait for a restarting upstream.
	Held map[string]int
	// Concurrency has an entry for each upstream with max_concurrency.
	Concurrency     map[string]Concurrency
	Descriptors     map[string]int
	DescriptorLimit int
	Memory          memory.Usage
	// StoreQueue counts the requests that wait for a round trip to Redis.
	StoreQueue      int
	EvictedSessions int64
	// DroppedRecords counts the calls that were left out of the history.
	DroppedRecords int64
}

// Concurrency is an instance's load on an upstream, with the limit for the fleet.
type Concurrency struct {
	concurrency.Load
	Limit int
}

// capacity collects a Capacity.
type capacity func() Capacity

func perUpstream(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"upstream"}, nil)
}

var (
	waitingCalls     = perUpstream("breakwater_waiting_calls", "Calls that are waiting for a restarting upstream now.")
	concurrencyLimit = perUpstream("breakwater_concurrency_limit", "The upstream's max_concurrency, which is for the whole fleet.")
	concurrencyUsed  = perUpstream("breakwater_concurrency_used", "This instance's calls that count toward max_concurrency now.")
	queuedCalls      = perUpstream("breakwater_queued_calls", "Calls that are waiting because of max_concurrency now.")
	descriptorsUsed  = perUpstream("breakwater_descriptors_used", "File descriptors that the upstream's calls and streams hold.")
	descriptorLimit  = prometheus.NewDesc("breakwater_descriptors_limit", "File descriptors that this instance may have open.", nil, nil)
	bufferedBytes    = prometheus.NewDesc("breakwater_buffered_bytes", "Memory that is taken for large messages now.", nil, nil)
	bufferedLimit    = prometheus.NewDesc("breakwater_buffered_limit_bytes", "BREAKWATER_MAX_BUFFERED.", nil, nil)
	bufferedWaiting  = prometheus.NewDesc("breakwater_buffered_waiting", "Large messages that are waiting for memory now.", nil, nil)
	storeQueue       = prometheus.NewDesc("breakwater_store_waiting", "Requests that are waiting for a round trip to Redis now.", nil, nil)
	evictedSessions  = prometheus.NewDesc("breakwater_sessions_evicted_total", "Sessions that were ended because their caller had too many, or too large ones.", nil, nil)
	droppedRecords   = prometheus.NewDesc("breakwater_history_dropped_total", "Calls that were left out of the history, because Redis was unavailable or too slow.", nil, nil)
)

// Describe implements prometheus.Collector.
func (capacity) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		waitingCalls, concurrencyLimit, concurrencyUsed, queuedCalls, descriptorsUsed, descriptorLimit, bufferedBytes, bufferedLimit, bufferedWaiting, storeQueue, evictedSessions,
		droppedRecords,
	} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (read capacity) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	c := read()
	for upstream, count := range c.Held {
		gauge(waitingCalls, count, upstream)
	}
	for upstream, load := range c.Concurrency {
		gauge(concurrencyLimit, load.Limit, upstream)
		gauge(concurrencyUsed, load.Holding, upstream)
		gauge(queuedCalls, load.Waiting, upstream)
	}
	for upstream, count := range c.Descriptors {
		gauge(descriptorsUsed, count, upstream)
	}
	gauge(descriptorLimit, c.DescriptorLimit)
	gauge(bufferedBytes, c.Memory.Used)
	gauge(bufferedLimit, c.Memory.Limit)
	gauge(bufferedWaiting, c.Memory.Waiting)
	gauge(storeQueue, c.StoreQueue)
	out <- prometheus.MustNewConstMetric(evictedSessions, prometheus.CounterValue, float64(c.EvictedSessions))
	out <- prometheus.MustNewConstMetric(droppedRecords, prometheus.CounterValue, float64(c.DroppedRecords))
}
