package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"example.com/breakwater/breaker"
	"example.com/breakwater/health"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// shelf is what one upstream offers.
type shelf struct {
	target  *registry.Upstream
	offered *catalogue.Catalogue
}

// visible returns the upstreams that a request is about and its caller may use, in order.
func (r route) visible() (targets []*registry.Upstream) {
	if !r.merged {
		return slices.DeleteFunc([]*registry.Upstream{r.gateway.Registry.Find(r.Upstream)}, func(t *registry.Upstream) bool { return t == nil })
	}
	for _, t := range r.gateway.Registry.Snapshot().All {
		if r.includes(t.Name) && r.Caller.AccessTo(t.Name).Any() {
			targets = append(targets, t)
		}
	}
	return targets
}

// shelves returns those that have a part in a listing. An upstream that is down keeps its place, unless an operator has set it aside.
func (r route) shelves(ctx context.Context, kind catalogue.Kind) ([]shelf, error) {
	return r.shelvesOf(ctx, kind, func(admin state.AdminState) bool { return !setAside(admin) })
}

func setAside(admin state.AdminState) bool { return !admin.Serves() && admin != state.AutoDisabled }

func (r route) shelvesOf(ctx context.Context, kind catalogue.Kind, wanted func(state.AdminState) bool) ([]shelf, error) {
	var shelves []shelf
	for _, t := range r.visible() {
		status, known := t.Status()
		if !known {
			return nil, fleet.ErrStoreUnavailable
		}
		if wanted(status.Admin.State) && (kind == catalogue.Tools || r.Caller.AccessTo(t.Name).BeyondTools()) {
			shelves = append(shelves, shelf{target: t})
		}
	}
	// An instance that has just started has each catalogue to load.
	const together = 64
	errs := make([]error, len(shelves))
	var loading sync.WaitGroup
	size := max(len(shelves)/together, 4)
	for first := 0; first < len(shelves); first += size {
		loading.Go(func() {
			for i := first; i < min(first+size, len(shelves)); i++ {
				shelves[i].offered, errs[i] = shelves[i].target.ApprovedCatalogue(ctx)
			}
		})
	}
	loading.Wait()
	return shelves, cmp.Or(errs...)
}

// listAll answers a listing from the catalogues, so that no upstream can delay it.
func (r route) listAll(ctx context.Context, m wire.Message, kind catalogue.Kind, reply Reply) error {
	r.gateway.News.CatchUp(ctx, true) // the client may just have been told of a change
	shelves, err := r.shelves(ctx, kind)
	if err != nil {
		return err
	}
	p, limit, listed := &page{kind: kind, legacy: !r.modern}, r.gateway.Registry.File().NameLimit(), map[string]bool{}
	if kind == catalogue.Tools {
		p.add(statusDefinition)
	}
	for _, s := range shelves {
		access := r.Caller.AccessTo(s.target.Name)
		for _, entry := range s.offered.Qualified(s.target.Name, limit).Entries[kind] {
			switch {
			case kind == catalogue.Tools && !access.AllowsTool(entry.Name), listed[entry.Name]:
				continue
			case kind == catalogue.Resources || kind == catalogue.Templates:
				listed[entry.Name] = true
			}
			p.add(entry.Raw)
		}
	}
	return r.list(reply, m, p)
}

const (
	statusTool       = "upstream_servers"
	statusDefinition = `{"name":"` + statusTool + `","title":"Upstream servers",` +
		`"description":"Lists the MCP servers behind this gateway, how each is, and the command that mends one. Use it when tools fail or are missing.",` +
		`"inputSchema":{"type":"object","properties":{"operation":{"type":"string","enum":["list"],"default":"list"}}},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
)

// reportStatus is the built-in tool.
func (r route) reportStatus(ctx context.Context, m wire.Message, reply Reply) error {
	if operation := m.Get("params.arguments.operation"); operation.Exists() && operation.Str != "list" {
		return r.succeed(reply, m, `{"content":[{"type":"text","text":"The only operation is \"list\"."}],"isError":true}`)
	}
	type verdict struct {
		Name       string           `json:"name"`
		State      state.AdminState `json:"state"`
		Connection state.Connection `json:"connection"`
		Circuit    breaker.State    `json:"circuit"`
		Tools      int              `json:"tools"`
		Health     health.Verdict   `json:"health"`
	}
	r.gateway.News.CatchUp(ctx, false)
	verdicts := []verdict{}
	for _, e := range r.gateway.Monitor.Entries(ctx, r.visible()...) {
		if t := r.gateway.Registry.Find(e.Name); !r.Caller.AccessTo(e.Name).Unrestricted() || t == nil || t.Bridged != nil && t.Problem != "" {
			e.Health.Detail = "" // it may name any tool, or quote a command
		}
		verdicts = append(verdicts, verdict{e.Name, e.State, e.Connection, e.Circuit, e.Tools, e.Health})
	}
	list, err := json.Marshal(verdicts)
	if err != nil {
		return err
	}
	report := `{"upstreams":` + string(list) + `}`
	return r.succeed(reply, m, `{"content":[{"type":"text","text":`+wire.Quote(report)+`}],"structuredContent":`+report+`}`)
}
