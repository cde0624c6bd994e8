package bridge

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/upstream"
)

// TestMain makes the test binary a stdio server if its first argument is "stdio".
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "stdio" {
		os.Exit(m.Run())
	}
	// It reports only the tests' own variables, so that a failure does not print the machine's.
	variables := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return !strings.HasPrefix(pair, "SERVER_") && !strings.Contains(pair, "=value-of-")
	})
	settings := strings.Join(append(variables, os.Args[2:]...), "\n")
	fmt.Println("a line that is no message")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		request := gjson.Parse(lines.Text())
		switch name := request.Get("params.name").Str; {
		case name == "crash" || os.Getenv("CRASH_WITH") != "":
			fmt.Fprintln(os.Stderr, "cannot use", os.Getenv("CRASH_WITH"))
			os.Exit(3)
		case name == "fail":
			fmt.Println(errorTo(request, settings))
		case request.Get("id").Exists():
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"pid":%d,"settings":%s}}`+"\n", request.Get("id").Raw, os.Getpid(), wire.Quote(settings))
		}
	}
}

func errorTo(request gjson.Result, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":1,"message":%s}}`, request.Get("id").Raw, wire.Quote(message))
}

func newSet(t *testing.T) *Set {
	t.Helper()
	t.Setenv("GORACE", "atexit_sleep_ms=0") // the race detector would delay each child's exit by a second
	s := &Set{Log: slog.New(slog.DiscardHandler)}
	t.Cleanup(s.Close)
	return s
}

// apply returns the upstreams of a config in which SELF is the test binary.
func apply(t *testing.T, s *Set, document string) []config.Upstream {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cfg, err := config.Source(strings.ReplaceAll(document, "SELF", fmt.Sprintf("%q", self))).Load()
	require.NoError(t, err)
	return s.Apply(cfg).Upstreams
}

func clientOf(t *testing.T, u config.Upstream) *mcptest.Client {
	t.Helper()
	require.Empty(t, u.Problem)
	return mcptest.NewClient(t, u.URL).With("Authorization", u.Headers["Authorization"], tokenHeader, u.Headers[tokenHeader])
}

// errorOf calls the tool "fail" as the gateway would, and returns the answer.
func errorOf(t *testing.T, u config.Upstream) string {
	t.Helper()
	transport, err := upstream.NewTransport(u.Connection, upstream.DialTCP)
	require.NoError(t, err)
	defer transport.Close()
	request := upstream.Request{Message: wire.Inspect([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"fail"}}`))}
	request.Session.ID = upstream.SessionID(clientOf(t, u).Open(mcptest.Legacy).Session)
	res, err := upstream.Client{Transport: transport}.Post(t.Context(), request)
	require.NoError(t, err)
	defer res.Close()
	answer, err := res.ReadFrames(func(upstream.Frame) error { return nil })
	require.NoError(t, err)
	return string(answer.Message.Raw)
}

// startSSEServer returns the address of an HTTP+SSE server for one session. Closing messages ends its stream.
func startSSEServer(t *testing.T, endpoint string) (address string, messages chan string) {
	t.Helper()
	messages = make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			request := gjson.ParseBytes(body)
			if request.Get("params.name").Str == "fail" {
				messages <- errorTo(request, "cannot POST "+r.URL.Path+" as "+r.Header.Get("X-Key"))
			} else if request.Get("id").Exists() {
				messages <- fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"key":%q}}`, request.Get("id").Raw, r.Header.Get("X-Key"))
			}
			return
		}
		for event, open := "event: endpoint\ndata: "+endpoint, true; open; {
			_, _ = io.WriteString(w, event+"\n\n")
			_ = http.NewResponseController(w).Flush()
			select {
			case event, open = <-messages:
				event = "data: " + event
			case <-r.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL, messages
}

func TestProcessIsNotGivenTheVariablesOfOtherEntries(t *testing.T) {
	withheld := []string{"OTHER", "AFTER_UNSET", "SIBLING", "DEFAULT", "CALLER", "AUDIENCE", "WEBHOOK", "BREAKWATER_ANY"}
	kept := []string{"OWN", "SHARED", "UNMENTIONED", "HOME", "no_proxy"}
	for _, name := range append(withheld, kept...) {
		t.Setenv(name, "value-of-"+name)
	}
	u := apply(t, newSet(t), `
defaults: {headers: {X-Team: "${DEFAULT}"}}
notify_url: https://hooks.test/${WEBHOOK}
callers: {ci: {key: "${CALLER}"}}
jwt: {issuer: "https://issuer.test", audience: ["${env:AUDIENCE}"], groups: {"*": }}
mcpServers:
  files: {command: SELF, args: [stdio, "${OWN}"], env: {COPY: "${SHARED}"}}
  sibling: {command: SELF, env: {A: "${SIBLING:-none}", B: "${HOME} ${no_proxy}"}}
  web: {url: "https://web.test", headers: {A: "${OTHER} ${SHARED}", B: "${NOT_SET} ${AFTER_UNSET}"}}`)[0]
	settings := clientOf(t, u).Open(mcptest.Legacy).Call("any").Result().Get("settings").Str
	for _, name := range withheld {
		require.NotContains(t, settings, "value-of-"+name)
	}
	for _, name := range kept {
		require.Contains(t, settings, name+"=value-of-"+name)
	}
}

func TestNewVariableIsWithheldWithoutRestartingTheBridge(t *testing.T) {
	t.Setenv("OTHER", "value-of-OTHER")
	const files = "mcpServers:\n  files: {command: SELF, args: [stdio]}\n"
	s := newSet(t)
	running := clientOf(t, apply(t, s, files)[0]).Open(mcptest.Legacy)
	reloaded := apply(t, s, files+`  web: {url: "https://web.test", headers: {A: "${OTHER}"}}`)[0]
	require.Contains(t, running.Call("any").Result().Get("settings").Str, "value-of-OTHER")
	require.NotContains(t, clientOf(t, reloaded).Open(mcptest.Legacy).Call("any").Result().Get("settings").Str, "value-of-OTHER")
}

func TestErrorsOfAProcessLoseItsSecrets(t *testing.T) {
	u := apply(t, newSet(t), `mcpServers: {a: {command: SELF, args: [stdio, --token, hush-argument], env: {SERVER_KEY: hush-variable, SERVER_DATA: /srv/notes}}}`)[0]
	require.Contains(t, errorOf(t, u), `"SERVER_KEY=[redacted]\nSERVER_DATA=/srv/notes\n--token\n[redacted]"`)
	require.Equal(t, config.Hidden, u.HideCredentials("hush-variable"))
}

func TestErrorsOfAnSSEServerLoseItsSecrets(t *testing.T) {
	address, _ := startSSEServer(t, "messages")
	u := apply(t, newSet(t), `mcpServers: {a: {url: "`+address+`/hush-path1/sse", headers: {X-Key: hush-header}}}`)[0]
	require.Contains(t, errorOf(t, u), "cannot POST /[redacted]/messages as [redacted]")
}

func TestSessionEndsWithItsSSEStream(t *testing.T) {
	address, messages := startSSEServer(t, "/messages")
	session := clientOf(t, apply(t, newSet(t), `mcpServers: {a: {url: "`+address+`/sse", headers: {X-Key: k}}}`)[0]).Open(mcptest.Legacy)
	require.Equal(t, "k", session.Call("any").Result().Get("key").Str)
	stream := session.Listen()
	messages <- listChanged
	require.Equal(t, listChanged, stream.Next().Data)
	close(messages)
	require.NoError(t, stream.Finish().Err)
	session.Call("any").Refused(http.StatusNotFound, "unknown session")
}

func TestSSEServerCannotNameAnotherServerAsItsEndpoint(t *testing.T) {
	other := mcptest.NewServer(t)
	address, _ := startSSEServer(t, other.URL)
	client := clientOf(t, apply(t, newSet(t), `mcpServers: {a: {url: "`+address+`/sse"}}`)[0])
	client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Refused(http.StatusBadGateway, "points to another server")
	require.Empty(t, other.All())
}

func TestCrashEndsOnlyItsOwnSession(t *testing.T) {
	client := clientOf(t, apply(t, newSet(t), `mcpServers: {a: {command: SELF, args: [stdio]}}`)[0])
	first, second := client.Open(mcptest.Legacy), client.Open(mcptest.Legacy)
	require.NotEqual(t, first.Call("any").Result().Get("pid").Int(), second.Call("any").Result().Get("pid").Int())
	first.Call("crash").Refused(http.StatusBadGateway, "exit status 3") // 404 would say that the call never ran
	first.Call("any").Refused(http.StatusNotFound, "unknown session")
	second.Call("any").Result()
}

func TestCrashInTheHandshakeIsExplainedWithoutSecrets(t *testing.T) {
	client := clientOf(t, apply(t, newSet(t), `mcpServers: {a: {command: SELF, args: [stdio], env: {CRASH_WITH: hush-hush}}}`)[0])
	reply := client.Post(mcptest.InitializeRequest(mcptest.Legacy))
	require.Equal(t, http.StatusBadGateway, reply.Status)
	require.Equal(t, "has stopped with exit status 3, after saying: cannot use [redacted]", causeIn(t, reply.Header))
	require.Empty(t, reply.Header.Get("Mcp-Session-Id"))
}

func TestReloadRestartsOnlyTheBridgesThatChanged(t *testing.T) {
	const document = `mcpServers:
  same: {command: SELF, args: [stdio], call_timeout: %s}
  changed: {command: SELF, args: [stdio], env: {MODE: %[1]s}}
  %s: {command: SELF, args: [stdio]}
  missing: {command: no-such-program}
  web: {url: "https://web.test"}`
	s := newSet(t)
	before := apply(t, s, fmt.Sprintf(document, "1s", "removed"))
	session := clientOf(t, before[0]).Open(mcptest.Legacy)
	changed := clientOf(t, before[1]).Open(mcptest.Legacy)
	stream := clientOf(t, before[2]).Open(mcptest.Legacy).Listen()
	after := apply(t, s, fmt.Sprintf(document, "2s", "added"))

	require.Equal(t, before[0].Connection, after[0].Connection)
	session.Call("any").Result()
	changed.Call("any").Refused(http.StatusNotFound, "unknown session")
	require.Equal(t, before[1].Identity(), after[1].Identity(), "its catalogue and approvals outlast the restart")
	testkit.Receive(t, testkit.Go(stream.Finish))
	require.Contains(t, after[3].Problem, `"no-such-program" is not on PATH`)
	require.Equal(t, "https://web.test", after[4].URL)

	s.Close()
	for _, u := range append(before[:3], after[:3]...) {
		address, err := url.Parse(u.URL)
		require.NoError(t, err)
		require.False(t, nettest.Accepts(address.Host), u.Name)
	}
}
