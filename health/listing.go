package health

import (
	"context"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

const emptyList = "[]"

// list fetches the tools, whatever the capabilities say, and each other list that the upstream offers.
// Only the tools are required: any other list that fails keeps its stored content.
func (p *probe) list(ctx context.Context) error {
	handshake, lists := p.handshake, map[catalogue.Kind]string{}
	if handshake.Result == "" && p.known != nil {
		handshake = upstream.Handshake{Session: p.session, Result: p.known.Handshake}
	}
	p.listError = nil
	for _, kind := range catalogue.Kinds() {
		lists[kind] = emptyList
		offered := handshake.Offers(kind.Capability())
		if !offered && kind != catalogue.Tools {
			continue
		}
		list, err := p.fetchList(ctx, kind)
		switch e := upstream.AsError(err); {
		case e == nil:
			lists[kind] = list
		case ctx.Err() != nil, e.RetryAfter > 0, e.CausedByGateway():
			return err
		case kind == catalogue.Tools && (offered || p.status.Catalogue.Counts[kind] > 0):
			return err
		case offered:
			p.listError = e
			if p.known != nil {
				lists[kind] = string(p.known.List(kind))
			}
		}
	}
	name, version := handshake.Server()
	p.listed = catalogue.New(catalogue.Server{Protocol: p.session.Version, Name: name, Version: version}, p.trueHandshake(handshake.Result, lists), lists)
	return nil
}

// trueHandshake returns a handshake result whose capabilities say what clients will get.
func (p *probe) trueHandshake(result string, lists map[catalogue.Kind]string) string {
	if result == "" { // the check has borrowed a session before it ever had its own
		result = `{"protocolVersion":` + wire.Quote(string(p.session.Version)) + `,"serverInfo":{"name":"unnamed","version":"0"}}`
	}
	// sjson fails only for a malformed path.
	if !gjson.Get(result, "capabilities").IsObject() {
		result, _ = sjson.SetRaw(result, "capabilities", "{}")
	}
	for _, kind := range catalogue.Kinds() {
		if path := "capabilities." + kind.Capability(); lists[kind] != emptyList && !gjson.Get(result, path).IsObject() {
			result, _ = sjson.SetRaw(result, path, "{}")
		}
	}
	if p.u.SessionMode == config.Shared && !p.session.Version.Modern() { // updates would come on a stream that is nobody's
		result, _ = sjson.Delete(result, "capabilities.resources.subscribe")
	}
	return result
}

func (p *probe) fetchList(ctx context.Context, kind catalogue.Kind) (string, error) {
	ctx, cancel := upstream.WithTimeout(ctx, p.u.ListTimeout, "list_timeout")
	defer cancel()
	return catalogue.FetchAll(kind, func(method wire.Method, params string) (wire.Message, error) {
		began := time.Now()
		answer, err := p.client().Call(ctx, p.session, method, params)
		if e := upstream.AsError(err); e != nil {
			named := *e
			named.Description += ", for " + string(method)
			return answer, &named
		}
		p.took(began)
		return answer, nil
	})
}
