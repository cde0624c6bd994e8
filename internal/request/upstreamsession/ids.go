package upstreamsession

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// Tag names the upstream session that an id belongs to. An upstream that has restarted
// numbers its questions and events from the start again. So each id that a client may
// send back is tagged, and a stale one cannot be taken for a new one.
type Tag struct {
	// Upstream is set only on /mcp.
	Upstream   string
	Generation session.Generation
}

// TagOf returns the tag for one generation of a call's upstream session.
func TagOf(c call.Call, generation session.Generation) Tag {
	if c.Client.Route.Aggregated() {
		return Tag{c.Upstream.Name, generation}
	}
	return Tag{Generation: generation}
}

func (t Tag) encode() string {
	if t.Upstream == "" {
		return string(t.Generation)
	}
	return t.Upstream + "~" + string(t.Generation)
}

func parseTag(text string) Tag {
	if name, generation, found := strings.Cut(text, "~"); found && name != "" {
		return Tag{name, session.Generation(generation)}
	}
	return Tag{Generation: session.Generation(text)}
}

// QuestionID returns the id under which the client sees an upstream's question.
func (t Tag) QuestionID(id wire.ID) wire.ID { return wire.StringID(t.encode() + ":" + string(id)) }

// ParseQuestionID is the reverse of QuestionID.
func ParseQuestionID(tagged wire.ID) (tag Tag, id wire.ID, ok bool) {
	prefix, text, _ := strings.Cut(tagged.Text(), ":")
	id, ok = wire.ParseID(text)
	return parseTag(prefix), id, ok && prefix != ""
}

// Position is a place in one of a session's streams. The client sees it as an event id.
type Position struct {
	Tag
	// Request is the request that the stream answers, or "" for the GET stream.
	// With it, a call that cannot be resumed can still be answered with an error.
	Request wire.ID
	// LastHeard is when the upstream last sent something for the request, in Unix seconds.
	// Without it, a call that is resumed again and again would never time out. It is zero if the call may be silent.
	LastHeard int64
	// Event is the upstream's own event id, or "" for the start of the stream.
	Event string
	// nonce makes the id differ from an earlier one for the same place. A client
	// gives up on a stream whose id has not changed over several reconnections.
	nonce string
}

// finishedNonce marks the position after a request's answer. No random nonce is in lower case.
const finishedNonce = "end"

// Finished reports whether the request has been answered, so that there is nothing to resume.
func (p Position) Finished() bool { return p.nonce == finishedNonce }

// FinalEventID returns the id for the last event of a call. Some clients resume every stream that has ended in an error.
func FinalEventID(c call.Call, generation session.Generation) string {
	return Position{Tag: TagOf(c, generation), Request: c.Message.ID, nonce: finishedNonce}.String()
}

// MayBeSilent reports whether the upstream is expected to send nothing until some other work has ended.
func MayBeSilent(c call.Call) bool {
	return c.Message.Method == wire.TaskResult || c.Resumes() && PositionOf(c).LastHeard == 0
}

func (p Position) String() string {
	request := base64.RawURLEncoding.EncodeToString([]byte(p.Request))
	return strings.Join([]string{p.encode(), request, p.nonce, strconv.FormatInt(p.LastHeard, 36), p.Event}, ".")
}

// PositionOf returns the position in a call's Last-Event-ID header. It is zero for an id that the gateway did not make.
func PositionOf(c call.Call) Position { return parsePosition(c.Header.Get(mcp.HeaderLastEventID)) }

func parsePosition(text string) Position {
	fields := strings.SplitN(text, ".", 5)
	if len(fields) != 5 || fields[0] == "" {
		return Position{}
	}
	request, err := base64.RawURLEncoding.DecodeString(fields[1])
	id, valid := wire.ParseID(string(request))
	if err != nil || len(request) > 0 && !valid {
		return Position{}
	}
	lastHeard, _ := strconv.ParseInt(fields[3], 36, 40)
	return Position{Tag: parseTag(fields[0]), Request: id, LastHeard: lastHeard, Event: fields[4], nonce: fields[2]}
}

// OfferResume sends the client a fresh event id to reconnect with, and reports whether it did.
func OfferResume(w call.ResponseWriter, c call.Call, at Position) bool {
	at.nonce = rand.Text()[:6]
	return SendEventID(w, c, at.String())
}

// SendEventID sends an event that has only an id, and reports whether it did.
// Clients before 2025-11-25 do not expect an event without a message, and get none.
func SendEventID(w call.ResponseWriter, c call.Call, id string) bool {
	return c.Client.Session.Record().Version >= wire.LatestLegacy && w.Send(sse.Event{ID: id, Data: []byte{}}) == nil
}

// ForClient returns a frame from the given upstream session as the client is to see it, with its
// ids tagged. It notes each question in the session, so that the call does not time out meanwhile.
func (m *Manager) ForClient(ctx context.Context, c call.Call, generation session.Generation, frame upstream.Frame) sse.Event {
	event, tag, request := frame.Event, TagOf(c, generation), c.Message.ID
	event.ID = ""
	if c.Upstream.Session == nil {
		return event
	}
	// A client resumes one stream at a time. So it can resume neither a batch, nor the GET streams that /mcp merges.
	merged := c.Client.Batched || request == "" && c.Client.Route.Aggregated()
	if frame.Event.ID != "" && c.ClientResumes() && !merged {
		at := Position{Tag: tag, Request: request, Event: frame.Event.ID}
		if !MayBeSilent(c) {
			at.LastHeard = m.Now().Unix()
		}
		event.ID = at.String()
	}
	if message := frame.Message; message.Kind == wire.Request {
		event.Data = message.WithID(tag.QuestionID(message.ID)).Raw
		if message.Method != wire.Ping && c.Client.Era == call.Legacy {
			c.Upstream.Session.Note(ctx, session.Asked(generation, message.ID, request, m.Now()))
		}
	} else if question := message.CancelledID(); question != "" {
		event.Data = message.WithParam("requestId", string(tag.QuestionID(question))).Raw
		m.CloseQuestion(ctx, c, generation, question)
	}
	return event
}

// CloseQuestion restarts the timeout of the calls that were waiting for the answer to a question.
func (m *Manager) CloseQuestion(ctx context.Context, c call.Call, generation session.Generation, question wire.ID) {
	if c.Client.Era == call.Modern {
		return // a detached call keeps track of its own questions
	}
	s := c.Upstream.Session
	_ = s.Reload(ctx) // another instance may have relayed the question a moment ago
	if changes := s.Record().Notes.Answered(generation, question, m.Now()); len(changes) > 0 {
		s.Note(ctx, changes)
	}
}
