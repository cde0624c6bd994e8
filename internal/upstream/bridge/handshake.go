package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
)

// discoverLimit is how long a server that has just refused initialize gets to answer server/discover.
const discoverLimit = 2 * time.Second

// serverEra is the era in which a server is served. One that speaks both is served as legacy.
type serverEra uint8

const (
	unknownEra serverEra = iota
	legacyEra
	modernEra
)

// outcome is the result of a session's first exchange.
type outcome struct {
	// era is unknown if the exchange has not shown it.
	era serverEra
	// answer is what a server that is not modern has answered to initialize.
	answer wire.Message
	err    error
}

// opened reports whether the session can be used.
func (o outcome) opened() bool { return o.era != unknownEra && !o.answer.Failed }

func ownID() wire.ID { return wire.StringID("breakwater-" + rand.Text()) }

// handshake finds a new session's era. It begins with initialize, because some legacy servers
// ignore or die of any other first message, whereas a modern server has to refuse it.
// expected is the era that the server has spoken so far.
func (s *session) handshake(ctx context.Context, initialize wire.Message, expected serverEra) outcome {
	if s.backend.Protocol.Modern() {
		answer, err := s.ask(ctx, discoverRequest())
		if err == nil && !speaksModern(answer) {
			err = &failure{cause: fmt.Sprintf("does not speak revision %s, which its protocol setting names", wire.LatestModern), setting: "protocol"}
		}
		return s.conclude(outcome{era: modernEra, err: err})
	}
	answer, err := s.ask(ctx, initialize)
	switch {
	case err != nil:
		return s.conclude(outcome{err: err})
	case !answer.Failed && !answer.ResultVersion().Modern():
		return s.conclude(outcome{era: legacyEra, answer: answer})
	case s.backend.Protocol != "", expected == legacyEra && !suggestsModern(answer):
		return s.conclude(outcome{answer: answer})
	}
	ctx, cancel := context.WithTimeout(ctx, discoverLimit)
	defer cancel()
	discovered, _ := s.ask(ctx, discoverRequest()) // a legacy server may ignore it, or die of it
	switch {
	case speaksModern(discovered):
		return s.conclude(outcome{era: modernEra})
	case answer.Failed && ctx.Err() == nil:
		return s.conclude(outcome{era: legacyEra, answer: answer})
	default:
		return s.conclude(outcome{answer: answer})
	}
}

// conclude opens the session if the handshake has worked, and otherwise ends it.
func (s *session) conclude(o outcome) outcome {
	if errors.Is(o.err, errNoSession) { // the server has stopped before it could be sent anything
		<-s.disconnected
		o.err = s.lastError
	}
	if o.err != nil {
		o.era = unknownEra
	}
	if !o.opened() {
		s.end(errEnded)
		return o
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.openedAt = time.Now()
	if o.era == modernEra {
		s.router.audience = manyClients
	}
	return o
}

func discoverRequest() wire.Message {
	return era.ToModern(wire.NewRequest(ownID(), wire.Discover, "{}"), era.InitializeParams(era.NoCapabilities), "")
}

func speaksModern(discovered wire.Message) bool {
	return slices.ContainsFunc(discovered.Get("result.supportedVersions").Array(), func(v gjson.Result) bool { return wire.Version(v.Str).Modern() })
}

// suggestsModern reports whether an answer to initialize is one that a legacy server has no reason to give.
func suggestsModern(answer wire.Message) bool {
	return !answer.Failed || answer.ErrorCode() == wire.CodeUnsupportedVersion || answer.ErrorCode() == wire.CodeMethodNotFound
}

// likelyInitialize returns the initialize that will probably follow if a modern request is refused. A client
// that sends server/discover falls back by itself. For any other request, the gateway opens a shared session.
func likelyInitialize(modern wire.Message) wire.Message {
	initialize := wire.NewRequest(ownID(), wire.Initialize, era.InitializeParams(era.Capabilities(modern)))
	if modern.Method != wire.Discover {
		return initialize
	}
	for param, key := range map[string]string{"capabilities": mcp.MetaKeyClientCapabilities, "clientInfo": mcp.MetaKeyClientInfo} {
		if declared := modern.Get("params._meta." + gjson.Escape(key)); declared.IsObject() {
			initialize = initialize.WithParam(param, declared.Raw)
		}
	}
	return initialize
}

// sameHandshake reports whether two initialize requests differ at most in their ids, their spacing and the order of their keys.
func sameHandshake(a, b wire.Message) bool {
	const normalized = `params.@pretty:{"sortKeys":true}.@ugly`
	return a.Get(normalized).Raw == b.Get(normalized).Raw
}
