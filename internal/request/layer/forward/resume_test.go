package forward

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/mcptest"
)

func TestResumingForAModernClient(t *testing.T) {
	answer := func(x *mcptest.Exchange) {
		x.Event("last", `{"jsonrpc":"2.0","id":`+x.Header.Get("Last-Event-ID")+`,"result":{}}`)
	}
	// begin uses the request's id as the event id, for answer to find.
	begin := func(retry string, then script) script {
		return func(x *mcptest.Exchange) {
			x.Stream("id: " + x.Get("id").Raw + "\nretry: " + retry + "\ndata:\n\n")
			then(x)
		}
	}
	end, nothingYet := func(*mcptest.Exchange) {}, func(x *mcptest.Exchange) { x.Stream("") }
	cutAgain := func(x *mcptest.Exchange) {
		x.Stream("")
		x.Drop()
	}
	for name, row := range map[string]struct {
		call, get script
		gets      int
		took      time.Duration
		outcome   string
	}{
		"waits as long as retry says":     {begin("5000", end), layertest.InTurn(nothingYet, answer), 2, 10 * time.Second, "result"},
		"but no longer than a minute":     {begin("3600000", end), answer, 1, time.Minute, "result"},
		"also after a broken connection":  {begin("1000", drop), answer, 1, time.Second, "result"},
		"until it has broken three times": {begin("1000", drop), cutAgain, maxCuts, maxCuts * time.Second, "upstream_error, executed: unknown"},
		"or the upstream has no GET":      {begin("1000", end), succeed, 1, time.Second, "upstream_error, executed: unknown"},
	} {
		layertest.Run(t, name, func(t *testing.T) {
			f := setUp(t, "")
			f.docs.On("write", row.call)
			var resumptions atomic.Int64
			f.docs.On(mcptest.Get, func(x *mcptest.Exchange) {
				if x.Header.Get("Last-Event-ID") == "" { // the gateway listens for questions
					x.Succeed()
					return
				}
				resumptions.Add(1)
				row.get(x)
			})
			reply := layertest.Serve(t, f.layer, layertest.Tool(f.Sessions.AttachShared(t.Context(), f.Modern("docs"), "{}"), "write"))
			require.Equal(t, row.outcome, reply.Outcome())
			require.Equal(t, row.took, reply.Took)
			require.EqualValues(t, row.gets, resumptions.Load())
			require.Equal(t, 1, f.docs.Count("write"))
		})
	}
}
