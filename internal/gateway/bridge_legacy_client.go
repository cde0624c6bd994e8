package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// A legacy client reaches a modern upstream. The gateway is the session: it keeps
// what the client has set, and turns input_required into requests and their answers into a retry.

const maxRounds, maxQuestions = 100, 100

// openOnModern answers initialize with what server/discover says.
func (r route) openOnModern(ctx context.Context, m wire.Message, reply Reply) error {
	discover := era.ToModern(wire.NewRequest(m.ID, wire.Discover, "{}"), r.offerable(m).Params, "")
	answer, err := r.askModern(ctx, discover, "", translator{})
	switch {
	case err != nil:
		return r.blame(m, err, false)
	case answer.Failed:
		return r.deliver(reply, answer)
	}
	return r.greet(ctx, reply, m, answer.Result(), r.opening(upstream.Session{Version: wire.LatestModern}))
}

// askModern makes one modern call for a legacy client. tool is the definition of the one that it is of, or "".
func (r route) askModern(ctx context.Context, m wire.Message, tool string, back translator) (answer wire.Message, err error) {
	r.Header, r.modern, r.translated, r.session = era.Headers(r.Header, m, tool), true, true, nil
	back.answer = func(m wire.Message) error {
		answer = m
		return nil
	}
	err = r.callModern(ctx, m, back)
	if refusal, ok := answerIn(err); ok {
		return refusal, nil
	}
	return answer, err
}

// toModern serves a message in a session whose upstream is modern.
func (r route) toModern(ctx context.Context, m wire.Message, reply Reply) error {
	switch {
	case m.Kind == wire.Response:
		return r.explain(m, r.takeAnswer(ctx, m))
	case m.CancelledID() != "":
		r.session.Note(ctx, session.Cancelled(m.CancelledID(), r.gateway.Now()))
		return nil
	case m.Kind == wire.Notification:
		return nil
	case blocked(r.target) != nil:
		return r.explain(m, blocked(r.target))
	case m.Method == wire.Ping:
		return r.succeed(reply, m, "{}")
	case m.Method == wire.SetLevel:
		return r.setLevel(ctx, m, reply)
	case m.Method == wire.Subscribe && r.lacks(ctx, "resources.subscribe"):
		return r.refuse(reply, m, &wire.Error{Code: wire.CodeMethodNotFound, Message: "the upstream has no subscriptions to resources"})
	case m.Method == wire.Subscribe || m.Method == wire.Unsubscribe:
		if err := r.session.Record().Notes.CheckLimitWith(m.Name); err != nil && m.Method == wire.Subscribe {
			return r.explain(m, err)
		}
		r.session.Note(ctx, session.ChangesOf(m))
		r.nudge(ctx)
		return r.succeed(reply, m, "{}")
	case m.Method == wire.Listen:
		return r.refuse(reply, m, &wire.Error{Code: wire.CodeMethodNotFound, Message: "this revision has a GET stream in place of subscriptions/listen"})
	}
	ctx, stop := r.untilWithdrawn(ctx, m)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, longestCall, errClientTooSlow)
	defer cancel()
	ran, err := r.converse(ctx, m, reply)
	if errors.Is(err, errOtherEra) && !ran {
		if _, healErr := r.heal(ctx, r.session.Record().Upstream); healErr != nil {
			err = healErr
		}
	}
	return r.blame(m, err, ran)
}

// converse makes the request, and again with the client's answers for as long as the upstream has questions.
func (r route) converse(ctx context.Context, m wire.Message, reply Reply) (ran bool, err error) {
	record := r.session.Record()
	request, tool := era.ToModern(m, record.Params, record.Notes.Level()), r.definition(ctx, m)
	back := translator{expect: reply.Expect}
	if reply.Streams() {
		back.pass = func(m wire.Message) error { return send(reply, m) }
	}
	for round := range maxRounds {
		answer, err := r.askModern(ctx, request, tool, back)
		if err == nil && round == 0 && answer.ErrorCode() == wire.CodeHeaderMismatch {
			if current := r.currentDefinition(ctx, m); current != tool { // the catalogue is behind
				tool = current
				answer, err = r.askModern(ctx, request, tool, back)
			}
		}
		if err != nil {
			return round > 0, err
		}
		questions, retry := era.Questions(answer)
		if !retry {
			return true, r.deliver(reply, era.ForLegacy(answer, m))
		}
		results, refusal, err := r.askClient(ctx, questions, round, reply)
		if err != nil {
			return true, err
		}
		if refusal.Failed {
			what := fmt.Sprintf("asked a question that the client answered with an error (%.200q)", refusal.ErrorText())
			return true, &upstream.Error{Fault: upstream.Rejected, Description: what}
		}
		request = era.Retry(request, answer, questions, results)
	}
	return true, &upstream.Error{Fault: upstream.Rejected, Description: fmt.Sprintf("still asked for more after %d rounds", maxRounds)}
}

// lacks reports whether the upstream is known not to have a capability.
func (r route) lacks(ctx context.Context, capability string) bool {
	offered, err := r.target.ApprovedCatalogue(ctx)
	return err == nil && offered.Handshake != "" && !offered.Offers(capability)
}

// definition returns the catalogue's text of the tool that a message calls, or "".
func (r route) definition(ctx context.Context, m wire.Message) string {
	if m.Method != wire.CallTool {
		return ""
	}
	offered, err := r.target.ApprovedCatalogue(ctx)
	if err != nil {
		return ""
	}
	return offered.Find(catalogue.Tools, m.Name)
}

// currentDefinition asks the upstream for it.
func (r route) currentDefinition(ctx context.Context, m wire.Message) string {
	ctx, cancel := upstream.WithTimeout(ctx, r.target.ListTimeout, "list_timeout")
	defer cancel()
	r.target.Tracker.ListChanged(ctx)
	tools, _ := catalogue.FetchAll(catalogue.Tools, func(method wire.Method, params string) (wire.Message, error) { // without them, the refusal stands
		return r.target.Client().Call(ctx, upstream.Session{Version: wire.LatestModern}, method, params)
	})
	return catalogue.New(catalogue.Server{}, "", map[catalogue.Kind]string{catalogue.Tools: tools}).Find(catalogue.Tools, m.Name)
}

// askClient puts questions on the call's stream, and waits for their answers at any instance.
// It returns their results, or else the first error that the client has answered with.
func (r route) askClient(ctx context.Context, questions []era.Question, round int, reply Reply) (results []string, refusal wire.Message, err error) {
	switch {
	case len(questions) == 0: // the upstream only wants to be asked again
		if clock.Sleep(ctx, retryBackoff.Wait(round)) != nil {
			err = upstream.Interrupted(ctx, true)
		}
		return nil, refusal, err
	case !reply.Streams() || r.Platform.Buffered || len(questions) > maxQuestions:
		return nil, refusal, &upstream.Error{Fault: upstream.Rejected, Description: "has questions that this connection cannot put to the client"}
	}
	token := rand.Text()
	box := r.gateway.Mail.Box(string(r.session.ID()), token)
	if err := box.Open(ctx, longestCall, mailbox.Slots{"open": ""}); err != nil {
		return nil, refusal, err
	}
	defer box.Close(ctx)
	idOf := func(slot string) wire.ID {
		return questionID(r.tag(r.session.Record().Upstream), wire.StringID(token+"."+slot))
	}
	var open []string
	for i, q := range questions {
		open = append(open, strconv.Itoa(i))
		if err := send(reply, wire.NewRequest(idOf(open[i]), q.Method, q.Params)); err != nil {
			return nil, refusal, err
		}
	}
	results = make([]string, len(questions))
	if mailbox.Poll(ctx, func() (found, done bool) {
		answers, _ := box.Read(ctx, open...) // the store may be back before the client has answered
		for slot, text := range answers {
			i, _ := strconv.Atoi(slot)
			if answer := wire.Inspect([]byte(text)); answer.Failed {
				refusal = answer
			} else {
				results[i] = answer.Result()
			}
		}
		open = slices.DeleteFunc(open, func(slot string) bool { return answers[slot] != "" })
		return len(answers) > 0, len(open) == 0 || refusal.Failed
	}) != nil {
		err = upstream.Interrupted(ctx, true)
	}
	for _, slot := range open {
		err = cmp.Or(err, send(reply, wire.NewCancellation(idOf(slot), "the call has ended")))
	}
	return results, refusal, err
}

// takeAnswer hands a client's answer to the call that waits for it.
func (r route) takeAnswer(ctx context.Context, m wire.Message) error {
	_, id, _ := parseQuestionID(m.ID)
	token, slot, _ := strings.Cut(id.Text(), ".")
	if n, err := strconv.Atoi(slot); err != nil || n < 0 || n >= maxQuestions || strconv.Itoa(n) != slot {
		return errAnswersNothing
	}
	err := r.gateway.Mail.Box(string(r.session.ID()), token).Put(ctx, slot, string(m.Raw))
	if errors.Is(err, mailbox.ErrClosed) || errors.Is(err, mailbox.ErrTaken) {
		return errAnswersNothing
	}
	return err
}
