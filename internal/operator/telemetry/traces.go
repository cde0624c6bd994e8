package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// Traces makes a span for each call. Flush and Close also work on a nil *Traces.
type Traces struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTraces returns nil unless OpenTelemetry's standard variables ask for traces.
func NewTraces(ctx context.Context, log *slog.Logger) (*Traces, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch exporter := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case exporter == "none", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter != "otlp" && setting("ENDPOINT") == "":
		return nil, nil
	case setting("PROTOCOL") == "grpc":
		log.Error("no traces are sent: OTEL_EXPORTER_OTLP_PROTOCOL is grpc, and the gateway speaks only http/protobuf")
		return nil, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("traces were not sent", "error", err) }))
	exporter, err := otlptracehttp.New(ctx)
	self, badAttributes := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "breakwater")), resource.WithFromEnv())
	if err = errors.Join(err, badAttributes); err != nil {
		return nil, fmt.Errorf("read the OTEL_ variables: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	return &Traces{provider, provider.Tracer("breakwater")}, nil
}

// Begin starts a call's span, below the client's if its header or _meta names one. It returns the header to pass on.
func (t *Traces) Begin(ctx context.Context, header http.Header, m wire.Message) (_ http.Header, end func(call.Report)) {
	var format propagation.TraceContext
	ctx = format.Extract(ctx, propagation.MapCarrier{"traceparent": m.Param("_meta.traceparent"), "tracestate": m.Param("_meta.tracestate")})
	ctx, span := t.tracer.Start(format.Extract(ctx, propagation.HeaderCarrier(header)), methodLabel(m.Method), trace.WithSpanKind(trace.SpanKindServer))
	header = maps.Clone(header)
	format.Inject(ctx, propagation.HeaderCarrier(header))
	return header, func(r call.Report) {
		span.SetAttributes(attribute.String("mcp.method.name", methodLabel(r.Method)), attribute.String("breakwater.upstream", r.Upstream),
			attribute.String("breakwater.caller", r.Caller), attribute.String("breakwater.outcome", string(r.Outcome)))
		if r.Tool != "" {
			span.SetAttributes(attribute.String("gen_ai.tool.name", r.Tool))
		}
		if r.Outcome.Failed() {
			span.SetStatus(codes.Error, string(r.Outcome))
		}
		span.End()
	}
}

// exportTime bounds the wait for a collector that does not answer.
const exportTime = time.Second

// Flush sends the spans that have ended.
func (t *Traces) Flush(ctx context.Context) {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), exportTime)
		defer cancel()
		_ = t.provider.ForceFlush(ctx) // the error handler has logged it
	}
}

// Close sends the remaining spans, and stops the exporter.
func (t *Traces) Close() {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), exportTime)
		defer cancel()
		_ = t.provider.Shutdown(ctx) // the error handler has logged it
	}
}
