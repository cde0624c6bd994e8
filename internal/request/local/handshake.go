package local

import (
	"context"
	"fmt"
	"net/http"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// Handshake answers initialize or server/discover from a server's handshake result of either era.
// For initialize it opens the client's session, in front of the given upstream session, which may be zero.
func Handshake(ctx context.Context, w call.ResponseWriter, c call.Call, sessions *upstreamsession.Manager, result string, behind upstream.Session) error {
	if c.Client.Era == call.Modern {
		return Result(w, c, era.DiscoverResult(result))
	}
	if !c.Message.Get("params").IsObject() {
		return Error(w, c, wire.CodeInvalidParams, "initialize needs params")
	}
	result, version := era.InitializeResult(result, wire.Version(c.Message.Param("protocolVersion")))
	id, err := sessions.Open(ctx, c, version, behind)
	if err != nil {
		return err
	}
	w.SetSession(id)
	return Result(w, c, result)
}

// RejectDiscover is for an upstream that is known to keep sessions. It returns the error of a legacy
// server, so that a client that supports both eras uses initialize, and gets its own session.
// It returns nil if the upstream's config says to translate instead.
func RejectDiscover(c call.Call, opened upstream.Session) error {
	u := c.Upstream
	if c.Message.Method != wire.Discover || opened.ID == "" || !u.Version().Legacy() || u.Translation == config.TranslateAlways || u.SharesSession() {
		return nil
	}
	return &call.Refusal{Status: http.StatusBadRequest, Message: fmt.Sprintf("upstream %q keeps sessions; send initialize first", u.Name)}
}

// LimitCapabilities removes from the answer to a handshake what the caller may not use, and the notifications that no stream would carry.
func LimitCapabilities(c call.Call, answer wire.Message) wire.Message {
	const in = "result.capabilities."
	rules, set := c.Client.Caller.Rules, c.Client.Set
	aggregated := c.Client.Route.Aggregated()
	beyondTools := caller.HasWholeUpstream(rules.Allow, rules.AllowReadOnly) && (set == nil || caller.HasWholeUpstream(set.Tools))
	if !aggregated {
		beyondTools = c.Access().BeyondTools()
		if c.Upstream.PinTools && answer.Get(in+"tools").IsObject() {
			answer = answer.With(in+"tools.listChanged", "true") // an approval changes the listing
		}
	}
	if !beyondTools {
		const tasksKey = `io\.modelcontextprotocol/tasks` // an allowed tool may run as a task
		tasks := answer.Get(in + "extensions." + tasksKey)
		answer = answer.Without(in+"prompts", in+"resources", in+"completions", in+"logging", in+"extensions")
		if tasks.Exists() {
			answer = answer.With(in+"extensions."+tasksKey, tasks.Raw)
		}
	}
	cannotSubscribe := c.Client.Era == call.Modern && !aggregated && !beyondTools
	if c.Client.Platform.Function || cannotSubscribe {
		answer = answer.Without(in+"tools.listChanged", in+"prompts.listChanged", in+"resources.listChanged", in+"resources.subscribe")
	}
	return answer
}

// NoIdleStream refuses a GET stream or a subscription on Lambda, as a server that has none would.
func NoIdleStream(c call.Call) error {
	const message = "this gateway runs as a function, and keeps no stream open for notifications"
	if c.Message.Method != wire.Listen {
		return &call.Refusal{Status: http.StatusMethodNotAllowed, Message: message}
	}
	return &call.Rejection{Status: http.StatusNotFound, Body: (&wire.Error{Code: wire.CodeMethodNotFound, Message: message}).Response(c.Message.ID)}
}
