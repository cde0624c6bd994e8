//go:build chaos

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
)

// outcome is what a client is told about a write.
type outcome string

const (
	succeeded outcome = "ok"
	notRun    outcome = "no"
	unknown   outcome = "unknown"
	// misdelivered is an answer or a question that belongs to another call.
	misdelivered outcome = "misdelivered"
)

// attempt is one write, as its client saw it.
type attempt struct {
	token, reply string
	outcome      outcome
	began, ended time.Time
	// asks marks a call with a question, and needsStore one whose question has to be translated between the eras, which needs Redis.
	asks, needsStore bool
}

// chaosClient is a client of one era that calls one upstream on one route, each time through any instance.
type chaosClient struct {
	*chaosRun
	name, path, prefix  string
	legacy, crossesEras bool
	random              *rand.Rand
	sessionless         *mcptest.Client
	client              atomic.Pointer[mcptest.Client]
	attempts            []attempt
	// undeliveredAnswers holds the parameters of each request that failed to deliver the answer to a question.
	undeliveredAnswers []string
}

func (c *chaosClient) via(base string) *mcptest.Client { return c.client.Load().At(base + c.path) }

// open gives a legacy client a new session, if it can.
func (c *chaosClient) open() {
	client := c.sessionless.At(c.anyInstance() + c.path)
	if id := client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Header.Get("Mcp-Session-Id"); id != "" {
		client = client.With("Mcp-Session-Id", id, "Mcp-Protocol-Version", mcptest.Legacy)
		client.Session = id
		client.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		c.client.Store(client)
	}
}

// listen keeps a legacy client's GET stream open.
func (c *chaosClient) listen(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		c.via(c.anyInstance()).Send(ctx, http.MethodGet, "").Finish()
	}
}

func (c *chaosClient) writeUntilDone(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Duration(c.random.IntN(60)) * time.Millisecond) {
		tool := "write"
		if c.random.IntN(8) == 0 {
			tool = "ask"
		}
		c.write(c.anyInstance(), tool)
	}
}

// write calls a tool through the instance at base, and records the attempt. tool is "write", or "ask" for a write with a question.
func (c *chaosClient) write(base, tool string) {
	a := attempt{token: fmt.Sprint(c.name, "#", len(c.attempts)), began: time.Now(), asks: tool == "ask", needsStore: tool == "ask" && c.crossesEras}
	ms := c.random.IntN(20)
	if c.random.IntN(30) == 0 {
		ms = 400 // long enough to be in flight when something stops
	}
	unlucky, bulk := c.random.IntN(4) == 0, 0
	if !unlucky && c.random.IntN(40) == 0 {
		bulk = c.random.IntN(1_300_000) / len(a.token) // large messages go through buffers that calls share
	}
	params := fmt.Sprintf(`{"name":%q,"arguments":{"token":%q,"ms":%d,"unlucky":%t,"bulk":%d,"padding":%q},`,
		c.prefix+tool, a.token, ms, unlucky, bulk, strings.Repeat("x", bulk))
	callTool := c.callAsModern
	if c.legacy {
		callTool = c.callAsLegacy
	}
	reply, asked := callTool(base, params)
	a.ended, a.reply = time.Now(), fmt.Sprintf("%d %.300s %v", reply.Status, reply.Body, reply.Err)
	answered, refused := gjson.Valid(reply.Body) && reply.Get("result").Exists(), reply.Err == nil && reply.Status != http.StatusOK
	switch {
	case asked != "" && asked != a.token, answered && !belongsToCall(reply.Get("result"), a.token, bulk):
		a.outcome = misdelivered
	case answered:
		a.outcome = succeeded
	case reply.Get("error.data.executed").Str == "no", refused && (asked == "" || c.legacy):
		a.outcome = notRun
	default:
		a.outcome = unknown
	}
	c.attempts = append(c.attempts, a)
	if c.legacy && reply.Status == http.StatusNotFound {
		c.open()
	}
}

// belongsToCall reports whether every field of a result comes from the call with this token.
// The field "said" is empty if the question went unanswered.
func belongsToCall(result gjson.Result, token string, bulk int) bool {
	said := result.Get("said").Str
	return result.Get("token").Str == token && (said == token || said == "") && result.Get("bulk").Str == strings.Repeat(token, bulk)
}

func accept(question gjson.Result) (answer, asked string) {
	asked = question.Get("params.message").Str
	return fmt.Sprintf(`{"action":"accept","content":{"token":%q}}`, asked), asked
}

func (c *chaosClient) callAsModern(base, params string) (_ *mcptest.Reply, asked string) {
	const meta = `"_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}}`
	reply := c.via(base).Request("tools/call", params+meta)
	if questions := reply.Get("result.inputRequests"); questions.Exists() {
		answer, asked := accept(questions.Get("@values.0"))
		params += fmt.Sprintf(`"requestState":%s,"inputResponses":{%s:%s},`, reply.Get("result.requestState").Raw, questions.Get("@keys.0").Raw, answer)
		reply = c.via(c.anyInstance()).Request("tools/call", params+meta)
		if reply.Status != http.StatusOK && c.crossesEras {
			c.undeliveredAnswers = append(c.undeliveredAnswers, params+meta)
		}
		return reply, asked
	}
	return reply, ""
}

func (c *chaosClient) callAsLegacy(base, params string) (_ *mcptest.Reply, asked string) {
	ctx, hangUp := context.WithTimeout(c.t.Context(), 45*time.Second)
	defer hangUp()
	call := c.via(base).StartContext(ctx, "tools/call", strings.TrimSuffix(params, ",")+"}")
	if call.Err != nil || call.Header.Get("Content-Type") != "text/event-stream" {
		return call.Finish(), ""
	}
	if first, err := call.TryNext(); err == nil && first.Get("method").Str == "elicitation/create" {
		var answer string
		answer, asked = accept(gjson.Parse(first.Data))
		if c.via(c.anyInstance()).Post(`{"jsonrpc":"2.0","id":`+first.Get("id").Raw+`,"result":`+answer+`}`).Status != http.StatusAccepted {
			hangUp()
		}
	}
	return call.Finish(), asked
}
