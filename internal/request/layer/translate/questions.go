package translate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
)

// A legacy client's answers may reach any instance, so they come back through a mailbox.
// A question's id holds the mailbox's token and the number of the slot for its answer.

const maxQuestions = 100

// askClient sends a modern upstream's questions on the call's stream, and returns the results of the client's answers.
func (l *Layer) askClient(ctx context.Context, w call.ResponseWriter, c call.Call, questions []era.Question) (results []string, err error) {
	if !w.Streams() || c.Client.Platform.Buffered || len(questions) > maxQuestions {
		return nil, rejected("has questions that this connection cannot put to the client")
	}
	token := rand.Text()
	box := l.Mail.Box(string(c.Upstream.Session.ID()), token)
	if err := box.Open(ctx, call.MaxDuration, mailbox.Slots{"open": ""}); err != nil {
		return nil, err
	}
	tag := upstreamsession.TagOf(c, c.Upstream.Session.Record().Upstream.Generation)
	idOf := func(slot string) wire.ID { return tag.QuestionID(wire.StringID(token + "." + slot)) }

	open := make([]string, len(questions))
	for i, q := range questions {
		open[i] = strconv.Itoa(i)
		if err := call.Send(w, wire.NewRequest(idOf(open[i]), q.Method, q.Params)); err != nil {
			return nil, err
		}
	}
	results = make([]string, len(questions))
	interrupted := clock.Poll(ctx, func() bool {
		answers, _ := box.TryRead(ctx, open...) // the store may be back before the client has answered
		for slot, text := range answers {
			i, _ := strconv.Atoi(slot)
			answer := wire.Inspect([]byte(text))
			results[i] = answer.Result()
			if answer.Failed {
				err = rejected("asked a question that the client answered with an error (%.200q)", answer.ErrorText())
			}
		}
		open = slices.DeleteFunc(open, func(slot string) bool { return answers[slot] != "" })
		if len(open) > 0 && !w.Streams() { // a kept call goes on without its client
			err = rejected("asked a question that the client left without answering")
		}
		return len(open) == 0 || err != nil
	})
	if interrupted != nil {
		err = upstream.Interrupted(ctx, true)
	}
	// The mailbox of a cancelled question is left to expire. If a late answer were refused, some clients would end their session.
	if len(open) == 0 {
		box.Close(ctx)
	}
	for _, slot := range open {
		err = cmp.Or(err, call.Send(w, wire.NewCancellation(idOf(slot), "the call has ended")))
	}
	return results, err
}

// takeAnswer passes a client's answer to the call that is waiting for it.
func (l *Layer) takeAnswer(ctx context.Context, c call.Call) error {
	_, id, _ := upstreamsession.ParseQuestionID(c.Message.ID)
	token, slot, _ := strings.Cut(id.Text(), ".")
	if n, err := strconv.Atoi(slot); err != nil || n < 0 || n >= maxQuestions || strconv.Itoa(n) != slot {
		return call.ErrUnexpectedAnswer
	}
	err := l.Mail.Box(string(c.Upstream.Session.ID()), token).Put(ctx, slot, string(c.Message.Raw))
	if errors.Is(err, mailbox.ErrClosed) || errors.Is(err, mailbox.ErrTaken) {
		return call.ErrUnexpectedAnswer
	}
	return err
}
