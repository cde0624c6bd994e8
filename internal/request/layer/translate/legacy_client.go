package translate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// For a legacy client of a modern upstream, the gateway is the session. It keeps what the client has
// set. It sends the questions of an input_required result as requests, and repeats the call with their answers.

const maxRounds = 100

// roundBackoff is the wait before the next round, if the upstream only asked to be called again.
var roundBackoff = breaker.Backoff{First: 50 * time.Millisecond, Max: time.Second}

// initializeOnModern answers initialize with what the upstream answers to server/discover.
func (l *Layer) initializeOnModern(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	discover := era.ToModern(wire.NewRequest(c.Message.ID, wire.Discover, "{}"), c.Message.Params, "")
	answer, err := l.callModern(ctx, call.MessageWriter{}, c.With(discover), "")
	switch {
	case err != nil:
		return c.Reexplain(call.NotSent, err)
	case answer.Failed:
		return local.Deliver(w, c, answer)
	default:
		return local.Handshake(ctx, w, c, l.Sessions, answer.Result(), upstream.Session{Version: wire.LatestModern})
	}
}

// callModern sends c's message, which is modern already, and returns the answer. tool is the definition of the tool that it calls, or "".
func (l *Layer) callModern(ctx context.Context, w call.MessageWriter, c call.Call, tool string) (answer wire.Message, err error) {
	c.Header, c.Upstream.Era, c.Upstream.Session = era.Headers(c.Header, c.Message, tool), call.Modern, nil
	w.OnAnswer = func(m wire.Message) error {
		answer = m
		return nil
	}
	send := l.sendModern
	if c.Upstream.SharesSession() {
		send = l.sendAsModernClient
	}
	err = send(ctx, w, c)
	if refusal, ok := call.RejectedWith(err); ok {
		return refusal, nil
	}
	return answer, err
}

// legacyToModern serves a message in a session whose upstream is modern.
func (l *Layer) legacyToModern(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	switch m, blocked := c.Message, c.Upstream.Blocked(); {
	case m.Kind == wire.Response:
		return c.Explain(l.takeAnswer(ctx, c))
	case m.CancelledID() != "":
		c.Client.Session.Cancel(ctx, m.CancelledID())
		return nil
	case m.Kind == wire.Notification:
		return nil
	case blocked != nil:
		return c.Explain(blocked)
	case m.Method == wire.Ping:
		return local.Result(w, c, "{}")
	case m.Method == wire.SetLevel:
		return local.SetLevel(ctx, w, c, l.Sessions)
	case m.Method == wire.Subscribe, m.Method == wire.Unsubscribe:
		return l.changeSubscriptions(ctx, w, c)
	case m.Method == wire.Listen:
		return local.Error(w, c, wire.CodeMethodNotFound, "this revision has a GET stream in place of subscriptions/listen")
	}
	ctx, stop := c.Client.Session.UntilCancelled(ctx, c.Message.ID)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, call.MaxDuration, call.ErrClientTooSlow)
	defer cancel()
	progress, err := l.callInRounds(ctx, w, c)
	if errors.Is(err, call.ErrOtherEra) && progress == call.NotSent && !c.Upstream.SharesSession() { // the next try needs a legacy session
		if _, healErr := l.Sessions.Heal(ctx, c, c.Upstream.Pool.EndpointFor(upstream.Session{}), c.Upstream.Session.Record().Upstream, nil); healErr != nil {
			err = healErr
		}
	}
	return c.Reexplain(progress, err)
}

// changeSubscriptions only stores the change. The client's GET stream then subscribes at the upstream.
func (l *Layer) changeSubscriptions(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.Message.Method == wire.Subscribe {
		if c.Upstream.Lacks(ctx, "resources.subscribe") {
			return local.Error(w, c, wire.CodeMethodNotFound, "the upstream has no subscriptions to resources")
		}
		if err := c.Upstream.Session.Record().Notes.CheckLimitWith(c.Message.Name); err != nil {
			return c.Explain(err)
		}
	}
	c.Upstream.Session.Note(ctx, session.ChangesOf(c.Message))
	l.Sessions.WakeStream(ctx, c)
	return local.Result(w, c, "{}")
}

// callInRounds makes the request, and makes it again with the client's answers for as long as the
// upstream has questions. It returns call.NotSent only if the first round has failed.
func (l *Layer) callInRounds(ctx context.Context, w call.ResponseWriter, c call.Call) (call.Progress, error) {
	record := c.Upstream.Session.Record()
	request, tool := era.ToModern(c.Message, record.Params, record.Notes.Level()), definition(ctx, c)
	relay := call.MessageWriter{OnBeginStream: w.BeginStream}
	if w.Streams() {
		relay.OnMessage = func(m wire.Message) error { return call.Send(w, m) }
	}
	answer, err := l.callModern(ctx, relay, c.With(request), tool)
	if err == nil && answer.ErrorCode() == wire.CodeHeaderMismatch {
		if current := fetchDefinition(ctx, c); current != tool { // the catalogue was out of date
			tool = current
			answer, err = l.callModern(ctx, relay, c.With(request), tool)
		}
	}
	if err != nil {
		return call.NotSent, err
	}
	for round := 1; err == nil; round++ {
		questions, again := era.Questions(answer)
		if !again {
			return call.MaybeSent, local.Deliver(w, c, era.ForLegacy(answer, c.Message))
		}
		if round == maxRounds {
			return call.MaybeSent, rejected("still asked for more after %d rounds", maxRounds)
		}
		var results []string
		if len(questions) > 0 {
			results, err = l.askClient(ctx, w, c, questions)
		} else if clock.Sleep(ctx, roundBackoff.Wait(round-1)) != nil {
			err = upstream.Interrupted(ctx, true)
		}
		if err == nil {
			request = era.Retry(request, answer, questions, results)
			answer, err = l.callModern(ctx, relay, c.With(request), tool)
		}
	}
	return call.MaybeSent, err
}

func rejected(format string, args ...any) error {
	return &upstream.Error{Fault: upstream.Rejected, Description: fmt.Sprintf(format, args...)}
}

// fetchDefinition returns the definition of the tool that is being called, or "". Unlike definition, it asks the upstream.
func fetchDefinition(ctx context.Context, c call.Call) string {
	ctx, cancel := upstream.WithTimeout(ctx, c.Upstream.ListTimeout, "list_timeout")
	defer cancel()
	c.Upstream.Tracker.ListChanged(ctx)
	tools, _ := catalogue.FetchAll(catalogue.Tools, func(method wire.Method, params string) (wire.Message, error) { // if this fails, the refusal stands
		return c.Upstream.Client().Call(ctx, upstream.Session{Version: wire.LatestModern}, method, params)
	})
	return catalogue.New(catalogue.Server{}, "", map[catalogue.Kind]string{catalogue.Tools: tools}).Find(catalogue.Tools, c.Message.Name)
}
