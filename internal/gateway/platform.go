package gateway

import (
	"errors"
	"net/http"

	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/protocol/wire"
)

// ErrShutdown is the cause with which to end the requests that outlast a drain.
var ErrShutdown = &platform.Cutoff{When: "when this gateway instance shut down", Advice: "Try again."}

func cutoffOf(err error) *platform.Cutoff {
	cutoff, _ := errors.AsType[*platform.Cutoff](err)
	return cutoff
}

const noIdleStreams = "this gateway runs as a function, and keeps no stream open for notifications"

var errNoIdleStream = &Refusal{http.StatusMethodNotAllowed, noIdleStreams}

// refuseIdleStream answers as a server without subscriptions would.
func refuseIdleStream(m wire.Message) error {
	return &Rejection{http.StatusNotFound, (&wire.Error{Code: wire.CodeMethodNotFound, Message: noIdleStreams}).Response(m.ID)}
}

// offerable takes out of a client's handshake what it could not be asked in time.
// Modern questions are results, and need no stream.
func (r route) offerable(hello wire.Message) wire.Message {
	if !r.Platform.Buffered {
		return hello
	}
	return hello.Without("params.capabilities.sampling", "params.capabilities.elicitation", "params.capabilities.roots")
}

// deliverable takes out of a greeting what the caller may not use, and the notifications that no stream would carry.
func (r route) deliverable(greeting wire.Message) wire.Message {
	const offer = "result.capabilities."
	beyondTools := r.access.BeyondTools() || r.merged && r.Caller.BeyondTools()
	if r.target != nil && r.target.PinTools && greeting.Get(offer+"tools").IsObject() {
		greeting = greeting.With(offer+"tools.listChanged", "true")
	}
	if !beyondTools {
		greeting = greeting.Without(offer+"prompts", offer+"resources", offer+"completions", offer+"logging", offer+"tasks", offer+"extensions")
	}
	if r.Platform.Function || r.modern && !r.merged && !beyondTools {
		greeting = greeting.Without(offer+"tools.listChanged", offer+"prompts.listChanged", offer+"resources.listChanged", offer+"resources.subscribe")
	}
	return greeting
}
