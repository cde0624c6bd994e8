package bridge

import (
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
)

const (
	// maxQueued is how many of a server's messages are kept while no response is open. The oldest are dropped.
	maxQueued = 100
	// maxOrphans is how many requests without a client are remembered. The oldest are forgotten.
	maxOrphans = 1000
	// maxQuestions is how many of one call's questions are remembered, in case the server cancels one.
	maxQuestions = 16
	// orphanLogsFor is how long a log message may still be about a request whose client has gone.
	orphanLogsFor = time.Minute
)

// The paths at which a message names the request that it belongs to.
const (
	requestedProgress = "params._meta.progressToken"
	reportedProgress  = "params.progressToken"
	relatedTask       = `params._meta.io\.modelcontextprotocol/related-task.taskId`
)

var subscriptionID = "_meta." + gjson.Escape(mcp.MetaKeySubscriptionID)

const listRoots wire.Method = "roots/list"

// audience says who uses a session.
type audience uint8

const (
	oneClient audience = iota
	// manyClients share the session, and take no questions.
	manyClients
	// manyAskableClients share the session, and have to take turns so that each question has a known cause.
	manyAskableClients
)

// audienceOf tells from a handshake who will use its session. The gateway gives its own name as the client's when it shares a session.
func audienceOf(initialize wire.Message) audience {
	switch {
	case initialize.Get("params.clientInfo.name").Str != "breakwater":
		return oneClient
	case era.CanBeAsked(initialize.Params):
		return manyAskableClients
	default:
		return manyClients
	}
}

// router finds the exchanges that a server's message belongs to. A connection has only one channel,
// on which neither a question nor a log message says which request has caused it.
type router struct {
	audience audience
	// exchanges are in the order of their arrival.
	exchanges []*exchange
	queued    []wire.Message
	// serverAsks is set once a call is known to have caused a question.
	serverAsks bool
}

func (r *router) all(matches func(*exchange) bool) (found []*exchange) {
	for _, x := range r.exchanges {
		if matches(x) {
			found = append(found, x)
		}
	}
	return found
}

// latest returns the open exchange that matches and arrived last, as a list of one or none.
func (r *router) latest(matches func(*exchange) bool) []*exchange {
	for _, x := range slices.Backward(r.exchanges) {
		if x.open() && matches(x) {
			return []*exchange{x}
		}
	}
	return nil
}

// only returns the exchange that matches if it is open and no other matches, as a list of one or none.
func (r *router) only(matches func(*exchange) bool) []*exchange {
	if found := r.all(matches); len(found) == 1 && found[0].open() {
		return found
	}
	return nil
}

func isStream(x *exchange) bool { return x.stage == listening && x.open() }

// route returns the exchanges that get a message. If there are none, the message has been
// queued or dropped, and reply, unless it is zero, has to be sent to the server.
func (r *router) route(m wire.Message) (to []*exchange, reply wire.Message) {
	switch {
	case m.Kind == wire.Response:
		return r.routeAnswer(m), wire.Message{}
	case m.Method == wire.Progress:
		token := idAt(m, reportedProgress)
		return r.latest(func(x *exchange) bool { return token != "" && token.Matches(x.progressToken) }), wire.Message{}
	case r.audience == oneClient:
		return r.routeToOneClient(m), wire.Message{}
	case m.Kind == wire.Request:
		return r.routeSharedQuestion(m)
	default:
		return r.routeSharedNotification(m), wire.Message{}
	}
}

func (r *router) routeAnswer(m wire.Message) []*exchange {
	answers := func(x *exchange) bool { return x.atWork() && m.ID.Matches(x.id) }
	if !slices.ContainsFunc(r.exchanges, answers) {
		answers = func(x *exchange) bool { return x.atWork() && m.ID.MatchesInOtherType(x.id) }
	}
	to := r.latest(answers)
	if to != nil {
		to[0].reach(finished)
	} else {
		r.exchanges = slices.DeleteFunc(r.exchanges, answers) // its client has gone
	}
	return to
}

func isAboutSession(m wire.Message) bool {
	return m.Method == wire.Updated || m.Method.ListChanged() != ""
}

// routeToOneClient prefers the latest call that does work, because every kind of client reads that response. The GET
// stream comes before a listing or a setting, since the gateway makes those for itself too, and then declines questions.
func (r *router) routeToOneClient(m wire.Message) []*exchange {
	preferred := []func(*exchange) bool{(*exchange).doesWork, isStream, (*exchange).isCall}
	if m.Kind == wire.Request {
		preferred = []func(*exchange) bool{(*exchange).doesWork, isStream, (*exchange).takesQuestions}
	} else if isAboutSession(m) {
		preferred = []func(*exchange) bool{isStream, (*exchange).doesWork, (*exchange).isCall}
	}
	for _, matches := range preferred {
		if to := r.latest(matches); to != nil {
			return to
		}
	}
	r.enqueue(m)
	return nil
}

// routeSharedQuestion gives a question to the one call that can have caused it, and declines any other.
func (r *router) routeSharedQuestion(m wire.Message) (to []*exchange, reply wire.Message) {
	if m.Method == wire.Ping {
		return nil, wire.Pong(m.ID)
	}
	if task := m.Get(relatedTask).Str; task != "" {
		to = r.latest(func(x *exchange) bool { return x.task == task })
	} else {
		mayBeCause := func(x *exchange) bool { return x.atWork() && x.mayAsk() }
		to = r.only(mayBeCause)
		// Many servers ask for the roots once, as the session opens, and never again.
		causes := len(r.all(mayBeCause))
		if causes > 1 || (causes == 1 && m.Method != listRoots) {
			r.serverAsks = true
		}
	}
	if to == nil {
		refusal := &wire.Error{Code: wire.CodeInternal, Message: "several clients share this connection, and the gateway cannot tell which of them to ask"}
		return nil, refusal.Response(m.ID)
	}
	to[0].questions = appendUpTo(maxQuestions, to[0].questions, idAt(m, "id"))
	return to, wire.Message{}
}

// routeSharedNotification drops a notification that could be about another client's call.
func (r *router) routeSharedNotification(m wire.Message) []*exchange {
	if subscription := idAt(m, "params."+subscriptionID); subscription != "" {
		return r.latest(func(x *exchange) bool { return x.method == wire.Listen && subscription.Matches(x.id) })
	}
	if id := m.CancelledID(); id != "" { // a server cancels a question of its own, or ends a subscription
		return r.latest(func(x *exchange) bool {
			isSubscription := x.method == wire.Listen && id.Matches(x.id)
			return isSubscription || slices.ContainsFunc(x.questions, id.Matches)
		})
	}
	if !isAboutSession(m) {
		return r.only(func(x *exchange) bool {
			recentOrphan := x.orphaned() && time.Since(x.since) < orphanLogsFor
			return x.isCall() && (x.stage == running || recentOrphan)
		})
	}
	to := r.all(isStream)
	if to == nil && m.Method != wire.Updated { // a changed list concerns every client
		to = r.latest((*exchange).isCall)
	}
	if to == nil {
		r.enqueue(m)
	}
	return to
}

func (r *router) enqueue(m wire.Message) { r.queued = appendUpTo(maxQueued, r.queued, m) }

// appendUpTo appends to a list, and drops the oldest items beyond the limit.
func appendUpTo[T any](limit int, list []T, item T) []T {
	return append(list[max(len(list)+1-limit, 0):], item)
}

// dequeue returns the queued messages that belong on a new exchange: all for a GET stream, and questions for a call that takes them.
func (r *router) dequeue(x *exchange) (taken []wire.Message) {
	r.queued = slices.DeleteFunc(r.queued, func(m wire.Message) bool {
		belongs := x.stage == listening || (m.Kind == wire.Request && x.takesQuestions())
		if belongs {
			taken = append(taken, m)
		}
		return belongs
	})
	return taken
}

// cancel notes that a client has cancelled a request, and ends its response, which will get no answer.
func (r *router) cancel(id wire.ID) {
	for _, x := range r.all(func(x *exchange) bool { return id.Matches(x.id) }) {
		if x.atWork() {
			x.reach(cancelled)
		}
		x.close(errCancelled)
	}
}

// leave notes that an exchange's response has ended. A shared session remembers
// a call until its answer comes, since the call can cause questions and logs until then.
func (r *router) leave(x *exchange) {
	if x.stage == running {
		x.reach(abandoned)
	}
	if r.audience != oneClient && x.orphaned() && x.isCall() {
		orphans := r.all((*exchange).orphaned)
		if len(orphans) <= maxOrphans {
			return
		}
		x = orphans[0]
	}
	r.exchanges = slices.DeleteFunc(r.exchanges, func(other *exchange) bool { return other == x })
}
