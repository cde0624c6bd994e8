package bridge

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/upstream"
)

func TestCrashIsToldToEachCallInTheWayThatIsStillOpen(t *testing.T) {
	for showCause, cause := range map[bool]string{false: "has stopped with exit status 3", true: "has stopped with exit status 3, after saying: oops"} {
		withScript(t, legacyScript, func(t *testing.T, f *scripted) {
			f.ShowCause = showCause
			s := f.open(clientInitialize)
			streaming, silent := s.post(call(1)), s.post(call(2))
			s.say(progress(1))
			f.latest().crash()
			require.Equal(t, []string{progress(1), cause}, eventsOf(streaming))
			require.Contains(t, streaming.Body.String(), "event: "+upstream.CauseEvent+"\n")
			require.Equal(t, http.StatusBadGateway, silent.Code)
			require.Equal(t, cause, causeIn(t, silent.Header()))
		})
	}
}

func TestLastWordsKeepBothEndsOfATraceAndNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := config.Bridged{Env: []string{"A=hush-hush", "B=first-line\nsecond-line"}}
		l := &stderrLog{secrets: stderrSecrets(server), log: slog.New(slog.DiscardHandler)}
		fmt.Fprintln(l, "long ago")
		time.Sleep(time.Second)
		for _, piece := range []string{"\x1b[31mpanic:\x1b[0m hush", "-hush\n", strings.Repeat("frame\n", 1000), strings.Repeat("x", maxLine), "x\nfirst-line\nsecond-line\nbye"} {
			fmt.Fprint(l, piece)
		}
		require.Regexp(t, `^panic: \[redacted\] frame [frame ]+… [frame ]+ \[redacted\] \[redacted\] bye$`, l.lastWords())
		require.Less(t, len(l.lastWords()), 1000)
	})
}

func TestMessagesAreFoundAmongOtherOutput(t *testing.T) {
	one, two := answer(1), answer(2)
	for name, c := range map[string]struct {
		output string
		want   []string
	}{
		"byte-order marks":           {"\uFEFF" + one + "\n\uFEFF" + logLine + "\n", []string{one, logLine}},
		"CRLF and blank lines":       {"\r\n" + one + "\r\n\r\n" + two + "\r\n", []string{one, two}},
		"log lines":                  {"[INFO] up {}\n42\n{broken\n" + one + "\n[1] done\n" + two, []string{one, two}},
		"structured log lines":       {`{"level":"info","id":1,"result":"ok"}` + "\n" + `{"level":30,"method":"GET"}` + "\n" + one, []string{one}},
		"no jsonrpc member":          {`{"id":1,"result":{}}`, []string{`{"id":1,"result":{}}`}},
		"a banner without a newline": {`Ready {v1} {"port":1}` + one + "\n", []string{one}},
		"terminal codes":             {one + "\n\x1b[0m\x1b]0;title\x07" + two, []string{one, two}},
		"no newline after a message": {one + two + "done\n", []string{one, two}},
		"a quoted request":           {"received " + question + "\n" + one, []string{one}},
		"a quoted answer, later on":  {one + "\nthe database said " + two, []string{one}},
	} {
		var got []string
		r := newLineReader(strings.NewReader(c.output))
		for text, err := r.next(); err == nil; text, err = r.next() {
			for _, m := range messagesIn(text) {
				got = append(got, string(m.Raw))
			}
		}
		require.Equal(t, c.want, got, name)
	}
}

func FuzzLineReader(f *testing.F) {
	f.Add("\uFEFFbanner {" + answer(1) + logLine + "\r\n[" + answer(2) + "]")
	f.Fuzz(func(t *testing.T, output string) {
		r := newLineReader(strings.NewReader(output))
		for text, err := r.next(); err == nil; text, err = r.next() {
			require.Contains(t, output, string(text), "a message keeps its bytes")
		}
	})
}

// initializeOverSSE makes a handshake through a bridge to the entry with type: sse at an address.
func initializeOverSSE(t *testing.T, address string) *mcptest.Reply {
	t.Helper()
	return clientOf(t, apply(t, newSet(t), fmt.Sprintf(`mcpServers: {a: {type: sse, url: %q}}`, address))[0]).Post(clientInitialize)
}

func TestStreamableServerBehindTypeSSEIsNamed(t *testing.T) {
	for name, get := range map[string]http.HandlerFunc{
		"refuses GET":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusMethodNotAllowed) },
		"shows a page": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"stays silent": func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := mcptest.NewServer(t)
			server.SpeakOnly(mcptest.Legacy)
			server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodGet {
					get(w, r)
				}
				return r.Method == http.MethodGet
			})
			reply := initializeOverSSE(t, server.URL)
			reply.Refused(http.StatusBadGateway, `set its type to "http"`)
			require.Equal(t, "type", reply.Header.Get(upstream.SettingHeader))
			require.Zero(t, server.Sessions())
		})
	}
}

func TestOtherSSEFailuresDoNotBlameTheType(t *testing.T) {
	missing := httptest.NewServer(http.NotFoundHandler())
	defer missing.Close()
	for address, cause := range map[string]string{missing.URL: "answered HTTP 404 Not Found", "http://" + nettest.Reserve(t): "cannot be reached: connection refused"} {
		reply := initializeOverSSE(t, address)
		require.Equal(t, cause, causeIn(t, reply.Header))
		require.Empty(t, reply.Header.Get(upstream.SettingHeader))
	}
}

type compressor interface {
	io.Writer
	Flush() error
}

func TestSSEServerMayCompressMislabelAndStickByCookie(t *testing.T) {
	for encoding, compress := range map[string]func(io.Writer) compressor{
		"gzip":    func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"x-gzip":  func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) compressor { return zlib.NewWriter(w) },
	} {
		events := make(chan string, 2)
		events <- "\uFEFF: hello\n\ndata: ping\n\nevent: endpoint\r\ndata: /messages\r\n\r\n"
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				events <- fmt.Sprintf("event: ping\ndata: {}\n\ndata: ping\n\ndata:\n\ndata: {\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{\"cookie\":%q}}\n\n", r.Header.Get("Cookie"))
				return
			}
			w.Header().Set("Content-Type", "text/plain")
			w.Header().Set("Content-Encoding", encoding)
			w.Header().Set("Set-Cookie", "replica=2")
			for body := compress(w); r.Context().Err() == nil; {
				select {
				case event := <-events:
					_, _ = io.WriteString(body, event)
					_ = body.Flush()
					_ = http.NewResponseController(w).Flush()
				case <-r.Context().Done():
				}
			}
		}))
		t.Cleanup(server.Close)
		require.Equal(t, "replica=2", initializeOverSSE(t, server.URL).Result().Get("cookie").Str, encoding)
	}
}

func TestTokenForOneSSEServerCannotReachItsSuccessor(t *testing.T) {
	s, entry := newSet(t), `mcpServers: {a: {url: "%s/sse"}}`
	before := apply(t, s, fmt.Sprintf(entry, "http://"+nettest.Reserve(t)))[0]
	after := apply(t, s, fmt.Sprintf(entry, "http://"+nettest.Reserve(t)))[0]
	clientOf(t, before).At(after.URL).Post(clientInitialize).Refused(http.StatusUnauthorized, "the bridge's token")
}

func TestFingerprintFollowsTheSSEServersCredentialsAndNotTheBridges(t *testing.T) {
	const entry = `mcpServers: {a: {url: "http://127.0.0.1/sse", headers: {Authorization: %s}}}`
	s := newSet(t)
	before := apply(t, s, fmt.Sprintf(entry, "old"))[0].Fingerprint()
	require.Equal(t, before, apply(t, newSet(t), fmt.Sprintf(entry, "old"))[0].Fingerprint())
	require.NotEqual(t, before, apply(t, s, fmt.Sprintf(entry, "new"))[0].Fingerprint())
}
