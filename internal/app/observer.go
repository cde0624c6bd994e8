package app

import (
	"context"
	"time"

	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/operator/telemetry"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/statestore"
)

// observer passes each call to the metrics, the traces, the traffic counts and the history.
type observer struct {
	metrics *telemetry.Metrics
	traces  *telemetry.Traces
	meter   traffic.Meter
	history *callhistory.Recorder
	now     func() time.Time
}

// Begin implements observe.Observer.
func (o *observer) Begin(ctx context.Context, c call.Call) (call.Call, func(call.Report)) {
	if o.traces == nil {
		return c, o.count
	}
	c, end := o.traces.Begin(ctx, c)
	return c, func(r call.Report) {
		end(r)
		o.count(r)
	}
}

func (o *observer) count(r call.Report) {
	o.metrics.Count(r)
	if r.Method != wire.Listen {
		now := o.now()
		o.history.Add(now, &r) // first, so that the write which the meter asks for has the record
		o.meter.Count(now, &r)
	}
}

// flush adds the counts and the records to a batch, if they are due. With a minAge of zero they always are.
func (o *observer) flush(batch *statestore.Batch, minAge time.Duration) {
	if now := o.now(); minAge == 0 || o.meter.Due(now, minAge) || o.history.Due(now) {
		tally := o.meter.Take(now)
		records, done := o.history.Take(now)
		batch.AddCountsAndCalls(tally, records, done)
	}
}
