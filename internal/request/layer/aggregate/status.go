package aggregate

import (
	"context"
	"encoding/json"
	"strings"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream/state"
)

// The gateway's own tool, which tells a model how each upstream is.
const (
	statusTool       = listing.StatusTool
	statusDefinition = `{"name":"` + statusTool + `","title":"Upstream servers",` +
		`"description":"Lists the MCP servers behind this gateway, how each is, and the command that mends one. Use it when tools fail or are missing.",` +
		`"inputSchema":{"type":"object","properties":{"operation":{"type":"string","enum":["list"],"default":"list"}}},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
)

type upstreamStatus struct {
	Name       string           `json:"name"`
	State      state.AdminState `json:"state"`
	Connection state.Connection `json:"connection"`
	Circuit    breaker.State    `json:"circuit"`
	Tools      int              `json:"tools"`
	Health     health.Verdict   `json:"health"`
}

func (l *Layer) reportStatus(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if operation := c.Message.Get("params.arguments.operation"); operation.Exists() && operation.Str != "list" {
		return local.ToolError(w, c, `The only operation is "list".`)
	}
	l.Feed.Refresh(ctx)
	upstreams := listing.Upstreams(l.Registry, c.Client)
	statuses := make([]upstreamStatus, len(upstreams))
	for i, e := range l.Monitor.Entries(ctx, upstreams...) {
		mayNameHiddenTool := !c.Client.Caller.AccessTo(e.Name).Unrestricted() || !caller.AccessIn(c.Client.Set, e.Name).Unrestricted()
		quotesCommand := upstreams[i].Bridged != nil && upstreams[i].Problem != ""
		mayNameAddresses := upstreams[i].Replicated()
		if mayNameHiddenTool || quotesCommand || mayNameAddresses {
			e.Health.Detail = ""
		}
		if mayNameHiddenTool && len(e.FailingTools) > 0 && strings.HasSuffix(e.Health.Summary, health.IsFailing) {
			e.Health.Summary = "A tool" + health.IsFailing
		}
		statuses[i] = upstreamStatus{e.Name, e.State, e.Connection, e.Circuit, e.Tools, e.Health}
	}
	list, err := json.Marshal(statuses)
	if err != nil {
		return err
	}
	return local.ToolResult(w, c, `{"upstreams":`+string(list)+`}`)
}
