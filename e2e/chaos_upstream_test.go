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

// ledger has an entry for each write that has run, by its token.
type ledger struct {
	mu      sync.Mutex
	entries map[string]ledgerEntry
}

// ledgerEntry says how often a write has run, and where and when it last did.
type ledgerEntry struct {
	runs   int
	server string
	at     time.Time
}

func (l *ledger) record(token, server string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[token] = ledgerEntry{l.entries[token].runs + 1, server, time.Now()}
}

func (l *ledger) of(token string) ledgerEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[token]
}

// answerFault spoils the answer to a write that has run.
type answerFault func(w http.ResponseWriter, r *http.Request, answer string)

// ledgerUpstream is an upstream of one era whose tools write to a ledger. Each tool returns
// the token of its call, and the tool "ask" first asks the client for that token.
type ledgerUpstream struct {
	t           *testing.T
	address     string
	modern      bool
	ledger      *ledger
	answerFault atomic.Pointer[answerFault]
	connections atomic.Int64
	server      *http.Server
	// noGatewayStreams ends with endGatewayStreams. From then on, a session that the gateway has opened for modern clients gets no GET stream.
	noGatewayStreams  context.Context
	endGatewayStreams context.CancelFunc
}

// upstreamProcess is the state of an upstream that a restart loses.
type upstreamProcess struct {
	*ledgerUpstream
	sessions, questions sync.Map
}

func newLedgerUpstream(t *testing.T, l *ledger, modern bool) *ledgerUpstream {
	t.Helper()
	u := &ledgerUpstream{t: t, address: nettest.Reserve(t), modern: modern, ledger: l}
	u.noGatewayStreams, u.endGatewayStreams = context.WithCancel(t.Context())
	u.start()
	return u
}

func (u *ledgerUpstream) start() {
	server := &http.Server{Handler: &upstreamProcess{ledgerUpstream: u}, ErrorLog: log.New(io.Discard, "", 0), ConnState: func(_ net.Conn, state http.ConnState) {
		u.connections.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}}
	listener := nettest.Listen(u.t, u.address)
	go func() { _ = server.Serve(listener) }()
	u.server = server
	u.t.Cleanup(func() { _ = server.Close() })
}

func (u *ledgerUpstream) stop(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	go func(server *http.Server) {
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	}(u.server)
	nettest.AwaitClosed(u.t, u.address)
}

func sendEvent(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, "data: "+data+"\n\n")
	_ = http.NewResponseController(w).Flush()
}

func (p *upstreamProcess) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, session := gjson.ParseBytes(body), r.Header.Get("Mcp-Session-Id")
	client, known := p.sessions.Load(session)
	method := m.Get("method").Str
	switch {
	case p.modern != (r.Header.Get("Mcp-Protocol-Version") == mcptest.Modern):
		http.Error(w, "the other era", http.StatusBadRequest)
	case method == "initialize":
		session = rand.Text()
		p.sessions.Store(session, m.Get("params.clientInfo.name").Str)
		w.Header().Set("Mcp-Session-Id", session)
		p.reply(w, answerTo(m, `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`))
	case !p.modern && !known:
		http.Error(w, "no such session", http.StatusNotFound)
	case r.Method == http.MethodDelete:
		p.sessions.Delete(session)
	case r.Method == http.MethodGet && client == "breakwater":
		p.serveGatewayStream(w, r)
	case r.Method == http.MethodGet, method == "subscriptions/listen":
		sendEvent(w, `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{}}`)
		<-r.Context().Done()
	case method == "" || !m.Get("id").Exists():
		if waiting, asked := p.questions.LoadAndDelete(session + m.Get("id").Str); asked {
			waiting.(chan gjson.Result) <- m.Get("result")
		}
		w.WriteHeader(http.StatusAccepted)
	case method == "tools/call":
		p.call(w, r, m)
	default:
		p.reply(w, answerTo(m, `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"tools":[{"name":"write"},{"name":"ask"}]}`))
	}
}

func (p *upstreamProcess) serveGatewayStream(w http.ResponseWriter, r *http.Request) {
	if p.noGatewayStreams.Err() != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	sendEvent(w, "")
	select {
	case <-r.Context().Done():
	case <-p.noGatewayStreams.Done():
	}
}

func answerTo(request gjson.Result, result string) string {
	return `{"jsonrpc":"2.0","id":` + request.Get("id").Raw + `,"result":` + result + `}`
}

func (p *upstreamProcess) reply(w http.ResponseWriter, answer string) {
	if !p.modern {
		sendEvent(w, answer)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, answer)
}

func (p *upstreamProcess) call(w http.ResponseWriter, r *http.Request, m gjson.Result) {
	arguments, asks := m.Get("params.arguments"), m.Get("params.name").Str == "ask"
	token := arguments.Get("token").Str
	question, said := fmt.Sprintf(`"method":"elicitation/create","params":{"message":%q}`, token), token
	if asks && p.modern {
		said = m.Get("params.inputResponses.q.content.token").Str
		if said == "" {
			p.reply(w, answerTo(m, `{"resultType":"input_required","requestState":"s","inputRequests":{"q":{`+question+`}}}`))
			return
		}
	}
	p.ledger.record(token, p.address)
	if asks && !p.modern {
		answers := make(chan gjson.Result, 1)
		p.questions.Store(r.Header.Get("Mcp-Session-Id")+token, answers)
		sendEvent(w, fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,%s}`, token, question))
		select {
		case answer := <-answers:
			said = answer.Get("content.token").Str
		case <-r.Context().Done():
			return
		}
	}
	time.Sleep(time.Duration(arguments.Get("ms").Int()) * time.Millisecond)
	answer := answerTo(m, fmt.Sprintf(`{"content":[],"token":%q,"said":%q,"bulk":%q}`, token, said, strings.Repeat(token, int(arguments.Get("bulk").Int()))))
	if spoil := p.answerFault.Load(); spoil != nil && arguments.Get("unlucky").Bool() && !asks {
		(*spoil)(w, r, answer)
	} else {
		p.reply(w, answer)
	}
}
