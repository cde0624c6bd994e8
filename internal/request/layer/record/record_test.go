package record

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
)

// history records the tools of the calls that have begun, unless err is set.
type history struct {
	begun []string
	err   error
}

func (*history) Settings() *config.History {
	return &config.History{Strict: config.ToolPatterns{{Upstream: "docs", Tool: "pay*"}}, Arguments: config.ToolPatterns{{Upstream: "*", Tool: "refund"}}}
}

func (h *history) RecordStart(_ context.Context, r call.Report) (int64, error) {
	h.begun = append(h.begun, r.Tool)
	return int64(len(h.begun)), h.err
}

func TestPatternsDecideWhatIsRecordedBeforeACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, base, sent := new(history), layertest.New(t, "docs").Modern("docs"), 0
		layer := Layer{History: h, Next: call.HandlerFunc(func(context.Context, call.ResponseWriter, call.Call) error {
			sent++
			return nil
		})}
		serve := func(method wire.Method, tool string) (*call.Report, error) {
			c := layertest.Request(base, method, `{"name":"`+tool+`","arguments":{"n":1.10}}`)
			c.Report = &call.Report{Method: method, Tool: tool}
			return c.Report, layertest.Serve(t, layer, c).Err
		}
		report, _ := serve(wire.CallTool, "refund")
		require.Equal(t, `{"n":1.10}`, report.Arguments)
		report, _ = serve(wire.CallTool, "PAY_all")
		require.Equal(t, call.Report{Method: wire.CallTool, Tool: "PAY_all", StartRecord: 1}, *report)
		require.Equal(t, []string{"PAY_all"}, h.begun)

		_, err := serve("Tools/Call", "pay")
		require.ErrorContains(t, err, "whose method is tools/call")
		h.err = fleet.ErrStoreUnavailable
		_, err = serve(wire.CallTool, "pay")
		require.ErrorIs(t, err, call.ErrNotRecorded)
		require.Equal(t, 2, sent)
	})
}
