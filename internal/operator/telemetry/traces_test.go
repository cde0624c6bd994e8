package telemetry

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

const (
	inHeader = "00-11111111111111111111111111111111-1111111111111111-01"
	inMeta   = "00-22222222222222222222222222222222-2222222222222222-01"
)

// spanOf returns the span of a call that has a trace context in both places, and the call that goes on.
func spanOf(t *testing.T, r call.Report) (sdk.ReadOnlySpan, call.Call) {
	spans := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	traces := &Traces{provider, provider.Tracer("test"), newPropagator(slog.New(slog.DiscardHandler))}
	m := wire.NewRequest("7", wire.CallTool, `{"name":"write","arguments":{"n":1.10},"_meta":{"traceparent":"`+inMeta+`"}}`)
	passedOn, end := traces.Begin(t.Context(), call.Call{Message: m, Header: http.Header{"Traceparent": {inHeader}}})
	r.Method, r.Tool = wire.CallTool, "write"
	end(r)
	return spans.Ended()[0], passedOn
}

func TestSpanIsBelowTheOneInMetaAndTakesItsPlace(t *testing.T) {
	span, passedOn := spanOf(t, call.Report{Outcome: call.OutcomeOK})
	require.Equal(t, "tools/call write", span.Name())
	require.Equal(t, []string{"2222222222222222", "1111111111111111"}, []string{span.Parent().SpanID().String(), span.Links()[0].SpanContext.SpanID().String()})
	own := "00-22222222222222222222222222222222-" + span.SpanContext().SpanID().String() + "-01"
	require.Equal(t, own, passedOn.Header.Get("Traceparent"))
	require.Equal(t, `{"name":"write","arguments":{"n":1.10},"_meta":{"traceparent":"`+own+`"}}`, passedOn.Message.Params)
	require.Equal(t, codes.Unset, span.Status().Code)
}

func TestErrorsHaveTheirType(t *testing.T) {
	for want, r := range map[string]call.Report{
		"tool_error": {Outcome: call.OutcomeToolError}, "-32602": {Outcome: call.OutcomeRPCError, Code: wire.CodeInvalidParams}, "timeout": {Outcome: "timeout"},
	} {
		span, _ := spanOf(t, r)
		require.Contains(t, span.Attributes(), attribute.String("error.type", want))
		require.Equal(t, codes.Error, span.Status().Code)
	}
}

func TestWithoutPropagatorsTheCallGoesOnAsItCame(t *testing.T) {
	t.Setenv("OTEL_PROPAGATORS", "none")
	span, passedOn := spanOf(t, call.Report{Outcome: call.OutcomeOK})
	require.False(t, span.Parent().IsValid())
	require.Equal(t, []string{inHeader, inMeta}, []string{passedOn.Header.Get("Traceparent"), passedOn.Message.Param("_meta.traceparent")})
}
