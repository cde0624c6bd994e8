//go:build conformance

package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/breakwater/internal/testing/mcptest"
)

// oddity changes a sound server.
type oddity func(*mcptest.Server)

type script = func(*mcptest.Exchange)

const (
	eventStream    = "text/event-stream"
	serverInfo     = `"serverInfo":{"name":"odd","version":"1"}`
	frequentChecks = "health_check_interval: 1s"
)

func rpcError(status, code int) script {
	return func(x *mcptest.Exchange) { x.Respond(status, x.ErrorMessage(code, "refused")) }
}

func body(contentType, text string) script {
	return func(x *mcptest.Exchange) {
		x.W.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(x.W, text)
	}
}

func on(name string, answer script) oddity { return func(s *mcptest.Server) { s.On(name, answer) } }

func both(first, second oddity) oddity {
	return func(s *mcptest.Server) {
		first(s)
		second(s)
	}
}

func onDiscover(answer script) oddity {
	return func(s *mcptest.Server) {
		s.Intercept(nil)
		s.On("server/discover", answer)
	}
}

func modernOnly(s *mcptest.Server) {
	s.SpeakOnly(mcptest.Modern)
	s.On("tools/list", mcptest.Result(`{"resultType":"complete","ttlMs":0,"cacheScope":"public","tools":`+mcptest.Tools+`}`))
	s.On("write", mcptest.Result(`{"resultType":"complete","content":[{"type":"text","text":"done"}]}`))
}

func handshake(version, capabilities string) oddity {
	return on("initialize", func(x *mcptest.Exchange) {
		x.OpenSession()
		x.Result(fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,%s}`, version, capabilities, serverInfo))
	})
}

// alsoLists adds a definition to the sound tools.
func alsoLists(tool string) oddity {
	return on("tools/list", mcptest.Result(`{"tools":[`+tool+`,`+mcptest.Tools[1:]+`}`))
}

// pages lists one tool on each of two pages. The cursors are JSON text, and afterSecond may be "" for none.
func pages(afterFirst, afterSecond string) oddity {
	return on("tools/list", func(x *mcptest.Exchange) {
		tool, next := "read", afterFirst
		if x.Get("params.cursor").Exists() {
			tool, next = "write", afterSecond
		}
		if next != "" {
			next = `,"nextCursor":` + next
		}
		x.Result(fmt.Sprintf(`{"tools":[{"name":%q,"inputSchema":{"type":"object"}}]%s}`, tool, next))
	})
}

// oneSession refuses a handshake while there is a session.
func oneSession(refuse script) oddity {
	return func(s *mcptest.Server) {
		var handshaking sync.Mutex
		s.On("initialize", func(x *mcptest.Exchange) {
			handshaking.Lock()
			defer handshaking.Unlock()
			if s.Sessions() > 0 {
				refuse(x)
			} else {
				x.Succeed()
			}
		})
	}
}

// oneHandshake refuses every handshake after the first, even once that session has ended, as one global transport of the TypeScript SDK does.
func oneHandshake(s *mcptest.Server) {
	var initialized atomic.Bool
	s.On("initialize", func(x *mcptest.Exchange) {
		if initialized.Swap(true) {
			rpcError(http.StatusBadRequest, -32600)(x)
		} else {
			x.Succeed()
		}
	})
}

// restarts loses all sessions with each write, and refuses the lost ones.
func restarts(refuse script) oddity {
	return func(s *mcptest.Server) {
		s.On(mcptest.Everything, func(x *mcptest.Exchange) {
			if x.Refused {
				refuse(x)
				return
			}
			if x.Name == "write" {
				s.ForgetSessions(http.StatusNotFound)
			}
			x.Succeed()
		})
	}
}

// answers has send deliver each message with which a sound server would answer a request.
func answers(send func(x *mcptest.Exchange, message string)) oddity {
	return on(mcptest.Everything, func(x *mcptest.Exchange) {
		if x.Name == mcptest.Answer || !x.Get("id").Exists() {
			x.Succeed()
			return
		}
		send(x, soundAnswer(x))
	})
}

// soundAnswer sets the headers of a sound server's response, and returns its body without sending it.
func soundAnswer(x *mcptest.Exchange) string {
	socket, recorder := x.W, httptest.NewRecorder()
	x.W = recorder
	x.Succeed()
	x.W = socket
	maps.Copy(socket.Header(), recorder.Header())
	return recorder.Body.String()
}

// frames sends each answer in place of the %s in format.
func frames(contentType, format string) oddity {
	return answers(func(x *mcptest.Exchange, message string) { body(contentType, fmt.Sprintf(format, message))(x) })
}

// compresses applies compress once for each name in encoding.
func compresses(encoding string, compress func(io.Writer) io.WriteCloser) oddity {
	return answers(func(x *mcptest.Exchange, message string) {
		x.W.Header().Set("Content-Encoding", encoding)
		for range strings.SplitSeq(encoding, ",") {
			var compressed strings.Builder
			w := compress(&compressed)
			_, _ = io.WriteString(w, message)
			_ = w.Close()
			message = compressed.String()
		}
		_, _ = io.WriteString(x.W, message)
	})
}

// answersOnGetStream accepts each request in a session with accept, and keeps its answer for the session's GET stream.
func answersOnGetStream(accept script) oddity {
	var queues sync.Map // by session
	return on(mcptest.Everything, func(x *mcptest.Exchange) {
		stored, _ := queues.LoadOrStore(x.Session, make(chan string, 100))
		queue := stored.(chan string)
		switch {
		case x.Name == mcptest.Get:
			for x.Stream(""); ; {
				select {
				case answer := <-queue:
					x.Event("", answer)
				case <-x.R.Context().Done():
					return
				}
			}
		case x.Session == "" || !x.Get("id").Exists():
			x.Succeed()
		default:
			queue <- soundAnswer(x)
			accept(x)
		}
	})
}

// resumes ends the stream of each write before its answer, and sends that to a GET with Last-Event-ID.
func resumes(s *mcptest.Server) {
	var kept sync.Map // by event id
	s.On("write", func(x *mcptest.Exchange) {
		id := fmt.Sprint("call", s.Count("write"))
		kept.Store(id, soundAnswer(x))
		x.Stream("id: " + id + "\nretry: 50\ndata: \n\n")
	})
	s.On(mcptest.Get, func(x *mcptest.Exchange) {
		id := x.Header.Get("Last-Event-ID")
		if answer, found := kept.Load(id); found {
			x.Event(id+"-answer", answer.(string))
		} else {
			x.Succeed()
		}
	})
}

// redirects serves only /mcp/, as Starlette's mounts do.
func redirects(s *mcptest.Server) {
	onDiscover(rpcError(http.StatusBadRequest, -32600))(s)
	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/mcp/" {
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		}
		return r.URL.Path != "/mcp/"
	})
}

// needsCookie knows a session only if the cookie from its handshake comes back.
func needsCookie(s *mcptest.Server) {
	s.On(mcptest.Everything, func(x *mcptest.Exchange) {
		if x.Name == "initialize" {
			x.W.Header().Set("Set-Cookie", "replica=2; Path=/; HttpOnly")
		} else if x.Header.Get("Cookie") != "replica=2" {
			mcptest.Status(http.StatusNotFound)(x)
			return
		}
		x.Succeed()
	})
}
