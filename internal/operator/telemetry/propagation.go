package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// newPropagator reads OTEL_PROPAGATORS.
func newPropagator(log *slog.Logger) propagation.TextMapPropagator {
	known := map[string]propagation.TextMapPropagator{"tracecontext": propagation.TraceContext{}, "baggage": propagation.Baggage{}}
	var chosen []propagation.TextMapPropagator
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(cmp.Or(os.Getenv("OTEL_PROPAGATORS"), "tracecontext,baggage")), ",", " ")) {
		if known[name] != nil {
			chosen = append(chosen, known[name])
		} else if name != "none" {
			log.Warn("OTEL_PROPAGATORS names a format that is ignored; the gateway knows tracecontext, baggage and none", "format", name)
		}
	}
	return propagation.NewCompositeTextMapPropagator(chosen...)
}

// maxEditedSize is the largest message that is copied to put the span into it. A larger one gets only the header.
const maxEditedSize = 128 << 10

// fromMeta adds to ctx the trace context that a message has in _meta.
func (t *Traces) fromMeta(ctx context.Context, m wire.Message) context.Context {
	carrier := propagation.MapCarrier{}
	for _, field := range t.propagator.Fields() {
		carrier[field] = m.Param("_meta." + field)
	}
	return t.propagator.Extract(ctx, carrier)
}

// withContext returns the call with the trace context of ctx, in its header and in _meta.
func (t *Traces) withContext(ctx context.Context, c call.Call) call.Call {
	carrier := propagation.MapCarrier{}
	t.propagator.Inject(ctx, carrier)
	c.Header = maps.Clone(c.Header)
	var edits []wire.Edit
	for field, value := range carrier {
		c.Header.Set(field, value)
		edits = append(edits, wire.Set(wire.Path{"params", "_meta", field}, wire.Quote(value)))
	}
	// A handshake is stored, and repeated long after its trace has ended.
	if m := c.Message; edits != nil && len(m.Raw) <= maxEditedSize && m.Method != wire.Initialize && strings.HasPrefix(m.Params, "{") {
		c.Message = m.Edit(edits...)
	}
	return c
}
