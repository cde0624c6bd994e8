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
	"example.com/breakwater/internal/upstream/registry"
)

const emptyList = "[]"

// lister makes an upstream's catalogue, in a session that a probe has found to work.
type lister struct {
	upstream *registry.Upstream
	client   upstream.Client
	session  upstream.Session
	// handshake is zero if the probe has made none. The one in known is then used.
	handshake upstream.Handshake
	// known is the stored catalogue, or nil. hadTools says whether the last listing had any tools.
	known    *catalogue.Catalogue
	hadTools bool
	// onPage is called after each request that has succeeded, with the time at which that began.
	onPage func(began time.Time)
}

// list fetches the tools, whatever the capabilities say, and each other list that the upstream offers.
// Only the tools are required: any other list that fails keeps its stored content, and its error is returned as partial.
func (l lister) list(ctx context.Context) (listed *catalogue.Catalogue, partial *upstream.Error, _ error) {
	handshake, lists := l.handshake, map[catalogue.Kind]string{}
	if handshake.Result == "" && l.known != nil {
		handshake = upstream.Handshake{Session: l.session, Result: l.known.Handshake}
	}
	for _, kind := range catalogue.Kinds() {
		lists[kind] = emptyList
		offered := handshake.Offers(kind.Capability())
		if !offered && kind != catalogue.Tools {
			continue
		}
		list, err := l.fetchList(ctx, kind)
		switch e := upstream.AsError(err); {
		case e == nil:
			lists[kind] = list
		case ctx.Err() != nil, e.RetryAfter > 0, e.CausedByGateway():
			return nil, nil, err
		case kind == catalogue.Tools && (offered || l.hadTools):
			return nil, nil, err
		case offered:
			partial = e
			if l.known != nil {
				lists[kind] = string(l.known.List(kind))
			}
		}
	}
	name, version := handshake.Server()
	server := catalogue.Server{Protocol: l.session.Version, Name: name, Version: version}
	return catalogue.New(server, l.correctCapabilities(handshake.Result, lists), lists), partial, nil
}

// correctCapabilities returns a handshake result whose capabilities say what clients will get.
func (l lister) correctCapabilities(result string, lists map[catalogue.Kind]string) string {
	if result == "" { // the check has borrowed a session before it ever had its own
		result = `{"protocolVersion":` + wire.Quote(string(l.session.Version)) + `,"serverInfo":{"name":"unnamed","version":"0"}}`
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
	if l.upstream.SessionMode == config.Shared && !l.session.Version.Modern() { // updates would come on the shared GET stream, which no client gets
		result, _ = sjson.Delete(result, "capabilities.resources.subscribe")
	}
	return result
}

func (l lister) fetchList(ctx context.Context, kind catalogue.Kind) (string, error) {
	ctx, cancel := upstream.WithTimeout(ctx, l.upstream.ListTimeout, "list_timeout")
	defer cancel()
	return catalogue.FetchAll(kind, func(method wire.Method, params string) (wire.Message, error) {
		began := time.Now()
		answer, err := l.client.Call(ctx, l.session, method, params)
		if e := upstream.AsError(err); e != nil {
			named := *e
			named.Description += ", for " + string(method)
			return answer, &named
		}
		l.onPage(began)
		return answer, nil
	})
}
