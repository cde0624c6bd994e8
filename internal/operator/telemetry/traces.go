package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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

	"example.com/breakwater/internal/request/call"
)

// Traces makes a span for each call. Flush and Close also work on a nil *Traces.
type Traces struct {
	provider   *sdk.TracerProvider
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

// NewTraces returns nil unless OpenTelemetry's standard variables ask for traces.
func NewTraces(ctx context.Context, log *slog.Logger) (*Traces, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	kind := os.Getenv("OTEL_TRACES_EXPORTER")
	asked := kind == "otlp" || setting("ENDPOINT") != ""
	turnedOff := kind == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
	if !asked || turnedOff {
		return nil, nil
	}
	if setting("PROTOCOL") == "grpc" {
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
	return &Traces{provider, provider.Tracer("breakwater"), newPropagator(log)}, nil
}

// Begin starts a call's span, as OpenTelemetry's conventions for MCP describe it, and returns the call to pass on. The
// parent is the span that _meta names, or else the one in the header. If there are both, the header's is linked.
func (t *Traces) Begin(ctx context.Context, c call.Call) (_ call.Call, end func(call.Report)) {
	ctx = t.propagator.Extract(ctx, propagation.HeaderCarrier(c.Header))
	ofRequest, options := trace.SpanContextFromContext(ctx), []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
	ctx = t.fromMeta(ctx, c.Message)
	if ofRequest.IsValid() && !ofRequest.Equal(trace.SpanContextFromContext(ctx)) {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: ofRequest}))
	}
	ctx, span := t.tracer.Start(ctx, methodLabel(c.Message.Method), options...)
	span.SetAttributes(attribute.String("jsonrpc.request.id", strings.Clone(call.Clip(strings.Trim(string(c.Message.ID), `"`)))), attribute.String("network.transport", "tcp"))
	return t.withContext(ctx, c), func(r call.Report) {
		describe(span, r)
		span.End()
	}
}

func describe(span trace.Span, r call.Report) {
	span.SetAttributes(attribute.String("mcp.method.name", methodLabel(r.Method)), attribute.String("breakwater.upstream", r.Upstream),
		attribute.String("breakwater.caller", r.Caller), attribute.String("breakwater.outcome", string(r.Outcome)))
	if r.Tool != "" {
		span.SetName(methodLabel(r.Method) + " " + r.Tool)
		span.SetAttributes(attribute.String("gen_ai.tool.name", r.Tool), attribute.String("gen_ai.operation.name", "execute_tool"))
	}
	if r.SessionID != "" {
		span.SetAttributes(attribute.String("mcp.session.id", r.SessionID.Short()))
	}
	errorType := string(r.Outcome)
	if r.Code != 0 {
		errorType = fmt.Sprint(r.Code)
		span.SetAttributes(attribute.String("rpc.response.status_code", errorType))
	}
	if r.Outcome.Failed() || r.Outcome.IsErrorAnswer() {
		span.SetAttributes(attribute.String("error.type", errorType))
		span.SetStatus(codes.Error, string(r.Outcome)) // the error's own text may quote the arguments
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
