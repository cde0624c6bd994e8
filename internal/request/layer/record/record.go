// Package record is the layer for the calls that the history's patterns name. It has a strict
// call stored before it is sent, and notes the arguments that are to be kept. The observe layer records how each call ends.
package record

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// History stores calls.
type History interface {
	Settings() *config.History
	// RecordStart stores that a call is about to be sent, and returns the number of that record.
	RecordStart(ctx context.Context, report call.Report) (int64, error)
}

// Layer records the calls that Next serves.
type Layer struct {
	Next    call.Handler
	History History
}

// Serve implements call.Handler.
func (l Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	settings, m := l.History.Settings(), c.Message
	if m.Method != wire.CallTool || c.Report == nil {
		// A lenient server would run a tool for a notification, or for another spelling of the method.
		if settings.Strict.Concern(c.Upstream.Name) && m.Method.Resembles(wire.CallTool) {
			return &call.Refusal{Status: http.StatusBadRequest, Message: "a tool of this upstream has to be called with a request, whose method is tools/call"}
		}
		return l.Next.Serve(ctx, w, c)
	}
	if settings.Arguments.Match(c.Upstream.Name, m.Name) {
		c.Report.Arguments = gjson.Get(m.Params, "arguments").Raw
	}
	if settings.Strict.Match(c.Upstream.Name, m.Name) {
		number, err := l.History.RecordStart(ctx, c.Report.Clipped())
		if err != nil {
			return fmt.Errorf("%w: %w", call.ErrNotRecorded, err)
		}
		c.Report.StartRecord = number
	}
	return l.Next.Serve(ctx, w, c)
}
