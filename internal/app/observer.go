package app

import (
	"context"
	"net/http"
	"time"

	"example.com/breakwater/internal/operator/telemetry"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// observer passes each call to the metrics, the traces and the traffic counts.
type observer struct {
	metrics *telemetry.Metrics
	traces  *telemetry.Traces
	meter   traffic.Meter
	now     func() time.Time
}

// Begin implements observe.Observer.
func (o *observer) Begin(ctx context.Context, header http.Header, m wire.Message) (http.Header, func(call.Report)) {
	if o.traces == nil {
		return header, o.count
	}
	header, end := o.traces.Begin(ctx, header, m)
	return header, func(r call.Report) {
		end(r)
		o.count(r)
	}
}

func (o *observer) count(r call.Report) {
	o.metrics.Count(r)
	if r.Method != wire.Listen {
		o.meter.Count(o.now(), r.Took, r.Outcome.Failed())
	}
}
