package app

import (
	"context"
	"net/http"
	"time"

	"example.com/breakwater/internal/gateway"
	"example.com/breakwater/internal/operator/telemetry"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/protocol/wire"
)

// observer hands each call to all that count it.
type observer struct {
	metrics *telemetry.Metrics
	traces  *telemetry.Traces
	meter   traffic.Meter
	now     func() time.Time
}

// Begin implements gateway.Observer.
func (o *observer) Begin(ctx context.Context, header http.Header, m wire.Message) (http.Header, func(gateway.Report)) {
	if o.traces == nil {
		return header, o.count
	}
	header, end := o.traces.Begin(ctx, header, m)
	return header, func(r gateway.Report) {
		end(r)
		o.count(r)
	}
}

func (o *observer) count(r gateway.Report) {
	if o.metrics.Count(r); r.Method != wire.Listen {
		o.meter.Count(o.now(), r.Took, r.Outcome.Failed())
	}
}
