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

// fate is what a client is told about a write.
type fate string

const (
	succeeded fate = "ok"
	notRun    fate = "no"
	unknown   fate = "unknown"
	// misdelivered is an answer or a question that belongs to another call.
	misdelivered fate = "misdelivered"
)

type attempt struct {
	token, told  string
	fate         fate
	began, ended time.Time
	// needsStore marks a question that has to cross the eras.
	needsStore bool
}

// customer is a client of one era that calls one upstream on one route, each time through any instance.
type customer struct {
	*storm
	name, path, prefix string
	legacy, crosses    bool
	random             *rand.Rand
	anonymous          *mcptest.Client
	client             atomic.Pointer[mcptest.Client]
	attempts           []attempt
	// unanswered holds the retries that have failed.
	unanswered []string
}

func (c *customer) via(base string) *mcptest.Client { return c.client.Load().At(base + c.path) }

// open gives a legacy client a new session, if it can.
func (c *customer) open() {
	client := c.anonymous.At(c.anyInstance() + c.path)
	if id := client.Post(mcptest.Hello(mcptest.Legacy)).Header.Get("Mcp-Session-Id"); id != "" {
		client = client.With("Mcp-Session-Id", id, "Mcp-Protocol-Version", mcptest.Legacy)
		client.Session = id
		client.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		c.client.Store(client)
	}
}

// listen keeps a legacy client's GET stream open.
func (c *customer) listen(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		c.via(c.anyInstance()).Send(ctx, http.MethodGet, "").Finish()
	}
}

func (c *customer) work(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Duration(c.random.IntN(60)) * time.Millisecond) {
		c.write(c.anyInstance(), c.random.IntN(8) == 0)
	}
}

func (c *customer) write(base string, asks bool) {
	a := attempt{token: fmt.Sprint(c.name, "#", len(c.attempts)), began: time.Now(), needsStore: asks && c.crosses}
	tool, ms := map[bool]string{false: "write", true: "ask"}[asks], c.random.IntN(20)
	if c.random.IntN(30) == 0 {
		ms = 400 // long enough to be in flight when something stops
	}
	unlucky, bulk := c.random.IntN(4) == 0, 0
	if !unlucky && c.random.IntN(40) == 0 {
		bulk = c.random.IntN(1_300_000) / len(a.token) // large messages go through buffers that calls share
	}
	params := fmt.Sprintf(`{"name":%q,"arguments":{"token":%q,"ms":%d,"unlucky":%t,"bulk":%d,"padding":%q},`, c.prefix+tool, a.token, ms, unlucky, bulk, strings.Repeat("x", bulk))
	converse := c.converseModern
	if c.legacy {
		converse = c.converseLegacy
	}
	reply, asked := converse(base, params)
	a.ended, a.told = time.Now(), fmt.Sprintf("%d %.300s %v", reply.Status, reply.Body, reply.Err)
	answered, refused := gjson.Valid(reply.Body) && reply.Get("result").Exists(), reply.Err == nil && reply.Status != http.StatusOK
	switch {
	case asked != "" && asked != a.token, answered && !own(reply.Get("result"), a.token, bulk):
		a.fate = misdelivered
	case answered:
		a.fate = succeeded
	case reply.Get("error.data.executed").Str == "no", refused && (asked == "" || c.legacy):
		a.fate = notRun
	default:
		a.fate = unknown
	}
	if c.attempts = append(c.attempts, a); c.legacy && reply.Status == http.StatusNotFound {
		c.open()
	}
}

// own reports whether all of a result is that of the call with the token. said is empty if the question went unanswered.
func own(result gjson.Result, token string, bulk int) bool {
	said := result.Get("said").Str
	return result.Get("token").Str == token && (said == token || said == "") && result.Get("bulk").Str == strings.Repeat(token, bulk)
}

func accept(question gjson.Result) (answer, asked string) {
	asked = question.Get("params.message").Str
	return fmt.Sprintf(`{"action":"accept","content":{"token":%q}}`, asked), asked
}

func (c *customer) converseModern(base, params string) (_ *mcptest.Reply, asked string) {
	const meta = `"_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}}`
	reply := c.via(base).Request("tools/call", params+meta)
	if questions := reply.Get("result.inputRequests"); questions.Exists() {
		answer, asked := accept(questions.Get("@values.0"))
		params += fmt.Sprintf(`"requestState":%s,"inputResponses":{%s:%s},`, reply.Get("result.requestState").Raw, questions.Get("@keys.0").Raw, answer)
		if reply = c.via(c.anyInstance()).Request("tools/call", params+meta); reply.Status != http.StatusOK && c.crosses {
			c.unanswered = append(c.unanswered, params+meta)
		}
		return reply, asked
	}
	return reply, ""
}

func (c *customer) converseLegacy(base, params string) (_ *mcptest.Reply, asked string) {
	ctx, hangUp := context.WithTimeout(c.t.Context(), 15*time.Second)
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
