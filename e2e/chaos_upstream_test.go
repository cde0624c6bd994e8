//go:build chaos

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
)

// ledger counts how often each write has run, by its token.
type ledger struct {
	mu   sync.Mutex
	runs map[string]int
}

func (l *ledger) record(token string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs[token]++
}

func (l *ledger) count(token string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.runs[token]
}

// mischief spoils the answer to a write that has run.
type mischief func(w http.ResponseWriter, r *http.Request, answer string)

// bookkeeper is an upstream of one era whose tools write to a ledger. Each says back its token, and "ask" asks the client for it first.
type bookkeeper struct {
	t        *testing.T
	address  string
	modern   bool
	ledger   *ledger
	mischief atomic.Pointer[mischief]
	open     atomic.Int64
	server   *http.Server
}

// life is what a restart loses.
type life struct {
	*bookkeeper
	sessions, questions sync.Map
}

func newBookkeeper(t *testing.T, l *ledger, modern bool) *bookkeeper {
	t.Helper()
	b := &bookkeeper{t: t, address: nettest.Reserve(t), modern: modern, ledger: l}
	b.start()
	return b
}

func (b *bookkeeper) start() {
	server := &http.Server{Handler: &life{bookkeeper: b}, ErrorLog: log.New(io.Discard, "", 0), ConnState: func(_ net.Conn, state http.ConnState) {
		b.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}}
	listener := nettest.Listen(b.t, b.address)
	go func() { _ = server.Serve(listener) }()
	b.server = server
	b.t.Cleanup(func() { _ = server.Close() })
}

// stop stops listening, and gives the calls in flight that long.
func (b *bookkeeper) stop(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	go func(server *http.Server) {
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	}(b.server)
	nettest.AwaitClosed(b.t, b.address)
}

func event(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, "data: "+data+"\n\n")
	_ = http.NewResponseController(w).Flush()
}

func (l *life) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, session := gjson.ParseBytes(body), r.Header.Get("Mcp-Session-Id")
	_, known := l.sessions.Load(session)
	switch method := m.Get("method").Str; {
	case l.modern != (r.Header.Get("Mcp-Protocol-Version") == mcptest.Modern):
		http.Error(w, "the other era", http.StatusBadRequest)
	case method == "initialize":
		session = rand.Text()
		l.sessions.Store(session, true)
		w.Header().Set("Mcp-Session-Id", session)
		l.reply(w, answerTo(m, `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`))
	case !l.modern && !known:
		http.Error(w, "no such session", http.StatusNotFound)
	case r.Method == http.MethodDelete:
		l.sessions.Delete(session)
	case r.Method == http.MethodGet, method == "subscriptions/listen":
		event(w, `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{}}`)
		<-r.Context().Done()
	case method == "" || !m.Get("id").Exists():
		if waiting, asked := l.questions.LoadAndDelete(session + m.Get("id").Str); asked {
			waiting.(chan gjson.Result) <- m.Get("result")
		}
		w.WriteHeader(http.StatusAccepted)
	case method == "tools/call":
		l.call(w, r, m)
	default:
		l.reply(w, answerTo(m, `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"tools":[{"name":"write"},{"name":"ask"}]}`))
	}
}

func answerTo(request gjson.Result, result string) string {
	return `{"jsonrpc":"2.0","id":` + request.Get("id").Raw + `,"result":` + result + `}`
}

func (l *life) reply(w http.ResponseWriter, answer string) {
	if !l.modern {
		event(w, answer)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, answer)
}

func (l *life) call(w http.ResponseWriter, r *http.Request, m gjson.Result) {
	arguments, asks := m.Get("params.arguments"), m.Get("params.name").Str == "ask"
	token := arguments.Get("token").Str
	question, said := fmt.Sprintf(`"method":"elicitation/create","params":{"message":%q}`, token), token
	if asks && l.modern {
		if said = m.Get("params.inputResponses.q.content.token").Str; said == "" {
			l.reply(w, answerTo(m, `{"resultType":"input_required","requestState":"s","inputRequests":{"q":{`+question+`}}}`))
			return
		}
	}
	l.ledger.record(token)
	if asks && !l.modern {
		answers := make(chan gjson.Result, 1)
		l.questions.Store(r.Header.Get("Mcp-Session-Id")+token, answers)
		event(w, fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,%s}`, token, question))
		select {
		case answer := <-answers:
			said = answer.Get("content.token").Str
		case <-r.Context().Done():
			return
		}
	}
	time.Sleep(time.Duration(arguments.Get("ms").Int()) * time.Millisecond)
	answer := answerTo(m, fmt.Sprintf(`{"content":[],"token":%q,"said":%q,"bulk":%q}`, token, said, strings.Repeat(token, int(arguments.Get("bulk").Int()))))
	if spoil := l.mischief.Load(); spoil != nil && arguments.Get("unlucky").Bool() && !asks {
		(*spoil)(w, r, answer)
	} else {
		l.reply(w, answer)
	}
}
