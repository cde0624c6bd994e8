package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// These are built as `make package` builds them.
var (
	functionFlags = []string{"-tags=lambda.norpc", "-ldflags=-s -w"}
	bootstrap     = newProgram("../cmd/lambda", functionFlags...)
	healthjob     = newProgram("../cmd/healthjob", functionFlags...)
)

func (p program) asFunction(tb testing.TB, env ...string) *lambdatest.Function {
	tb.Helper()
	return lambdatest.Start(tb, p.path(tb), env...)
}

// deployment is the gateway on Lambda, in front of the upstream "docs".
type deployment struct {
	tb       testing.TB
	frontEnd lambdatest.FrontEnd
	redis    *redistest.Server
	env      []string
}

func deploy(tb testing.TB, frontEnd lambdatest.FrontEnd, config string, env ...string) deployment {
	tb.Helper()
	redis := redistest.Start(tb)
	return deployment{tb, frontEnd, redis, append([]string{
		"BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_CONFIG=" + config, "BREAKWATER_LAMBDA_MODE=" + frontEnd.Mode,
		"BREAKWATER_ALLOW_ANONYMOUS=true", "BREAKWATER_ADMIN_TOKEN=t",
	}, env...)}
}

// open returns the base URL of a front end with n cold instances.
func (d deployment) open(n int) string {
	functions := make([]*lambdatest.Function, n)
	for i := range functions {
		functions[i] = bootstrap.asFunction(d.tb, d.env...)
	}
	return d.frontEnd.Open(d.tb, functions...)
}

func admin(tb testing.TB, base string) apitest.Operator {
	tb.Helper()
	return apitest.NewOperator(tb, base).With("Authorization", "Bearer t")
}

func TestCallsAndTheAdminAPIWorkBehindEachFrontEnd(t *testing.T) {
	t.Parallel()
	for _, frontEnd := range lambdatest.FrontEnds {
		t.Run(frontEnd.Name, func(t *testing.T) {
			upstream := mcptest.NewServer(t)
			base := deploy(t, frontEnd, docsAt(upstream.URL)).open(2)
			modern := mcptest.NewClient(t, base+"/mcp/docs")
			legacy := modern.Open(mcptest.Legacy)

			const fragileJSON = `{"big":9007199254740993,"text":"é<\"\u2028"}`
			upstream.On("echo", func(x *mcptest.Exchange) {
				x.Event("", mcptest.Progress)
				x.Result(x.Get("params.arguments").Raw)
			})
			for _, client := range []*mcptest.Client{legacy, modern.With("Content-Type", "application/octet-stream")} {
				reply := client.Request("tools/call", `{"name":"echo","arguments":`+fragileJSON+`}`)
				require.Equal(t, fragileJSON, reply.Result().Raw)
				require.Len(t, reply.Events, 2)
			}
			legacy.Do(http.MethodGet, "").Refused(http.StatusMethodNotAllowed, "runs as a function")
			listen := modern.Request("subscriptions/listen", `{}`)
			listen.Refused(http.StatusNotFound, "-32601")
			require.Zero(t, upstream.Count(mcptest.Get)+upstream.Count("subscriptions/listen"))

			require.Equal(t, frontEnd.Streams, upstream.Requests("initialize")[0].Get("params.capabilities.elicitation").Exists())
			require.Equal(t, int64(3), admin(t, base).OK("GET /health/docs").Get("counters.calls").Int(), "each call was stored before its freeze")
			admin(t, base).OK("GET /admin/events?since=2026-01-01T00%3A00%3A00%2B01%3A00")
			admin(t, base).Do("GET /admin/events?limit=x").Refused(http.StatusBadRequest, "limit")
			require.Equal(t, http.StatusNoContent, legacy.Do(http.MethodDelete, "").Status)
		})
	}
}

func TestResultTooLargeForTheFrontEndIsAnError(t *testing.T) {
	for _, frontEnd := range lambdatest.FrontEnds {
		if frontEnd.Streams && frontEnd != lambdatest.REST {
			continue // it has the same limit as the streaming REST API
		}
		t.Run(frontEnd.Name, func(t *testing.T) {
			upstream := mcptest.NewServer(t)
			quotes := strings.Repeat(`\"`, 1<<15) // each takes twice the space in a buffered response
			upstream.On("large", func(x *mcptest.Exchange) {
				x.Respond(http.StatusOK, `{"jsonrpc":"2.0","id":`+x.Get("id").Raw+`,"result":{"text":"`)
				for sent := 0; sent < int(x.Get("params.size").Int()); sent += len(quotes) {
					_, _ = fmt.Fprint(x.W, quotes)
				}
				_, _ = fmt.Fprint(x.W, `"}}`)
			})
			client := mcptest.NewClient(t, deploy(t, frontEnd, docsAt(upstream.URL)).open(1)+"/mcp/docs")
			call := func(size int) *mcptest.Reply {
				return client.Request("tools/call", fmt.Sprintf(`{"name":"large","size":%d}`, size))
			}
			call(min(frontEnd.MaxResponse*4/10, 8<<20)).Result()

			tooLarge := frontEnd.MaxResponse * 6 / 10
			if frontEnd.Streams {
				tooLarge = frontEnd.MaxResponse
			}
			reply := call(tooLarge)
			reply.Failed("too_large", "unknown")
			require.Regexp(t, `carries at most \d+ MB`, reply.Body)
		})
	}
}

func TestFunctionRelaysQuestionsOnlyBehindAStreamingFrontEnd(t *testing.T) {
	t.Parallel()
	upstream, seen := mcptest.NewServer(t), make(chan struct{})
	upstream.On("ask", func(x *mcptest.Exchange) {
		x.Event("", mcptest.Progress)
		x.Event("", `{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}`)
		x.Await(seen)
		x.Succeed()
	})
	client := mcptest.NewClient(t, deploy(t, lambdatest.REST, docsAt(upstream.URL)).open(2)+"/mcp/docs").Open(mcptest.Legacy)
	call := client.StartCall("ask")
	require.Equal(t, mcptest.Progress, call.Next().Data)
	require.Equal(t, http.StatusAccepted, client.Post(`{"jsonrpc":"2.0","id":`+call.Next().Get("id").Raw+`,"result":{}}`).Status)
	close(seen)
	call.Finish().Result()

	// Behind a buffering front end the client cannot be asked. If the upstream asks anyway, the gateway answers with an error at once.
	buffered := mcptest.NewClient(t, deploy(t, lambdatest.BufferedURL, docsAt(upstream.URL)).open(1)+"/mcp/docs").Open(mcptest.Legacy)
	require.Len(t, buffered.Call("ask").Events, 2)
	require.True(t, upstream.Requests(mcptest.Answer)[1].Get("error").Exists())
}

func TestFunctionAdvertisesNoChangeNotifications(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	const offered = `"capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true,"listChanged":true,"x":1.10},"logging":{}}`
	upstream.On("initialize", mcptest.Result(`{"protocolVersion":"2025-11-25",`+offered+`}`))
	upstream.On("server/discover", mcptest.Result(`{`+offered+`}`))
	client := mcptest.NewClient(t, deploy(t, lambdatest.REST, docsAt(upstream.URL)).open(1)+"/mcp/docs")
	for _, handshake := range []*mcptest.Reply{client.Post(mcptest.InitializeRequest(mcptest.Legacy)), client.Request("server/discover", `{}`)} {
		require.Equal(t, `{"tools":{},"resources":{"x":1.10},"logging":{}}`, handshake.Result().Get("capabilities").Raw)
	}
}

func TestCallNearTheTimeLimitEndsInAnErrorOrIsResumed(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	upstream.On("slow", (*mcptest.Exchange).Hang)
	upstream.On("resumable", func(x *mcptest.Exchange) {
		x.Event(x.Get("id").Raw, "")
		x.Hang()
	})
	upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Event("", `{"jsonrpc":"2.0","id":`+x.Header.Get("Last-Event-Id")+`,"result":{}}`)
	})
	d := deploy(t, lambdatest.BufferedURL, docsAt(upstream.URL))
	function := bootstrap.asFunction(t, d.env...)
	client := mcptest.NewClient(t, d.frontEnd.Open(t, function)+"/mcp/docs").Open(mcptest.Legacy)
	usualTimeout := function.Timeout
	function.Timeout = 4 * time.Second

	reply := client.Call("slow")
	reply.Failed("timeout", "unknown")
	require.Contains(t, reply.Body, "time limit of its Lambda function (4s)")
	require.Equal(t, 1, upstream.Count("notifications/cancelled"))
	eventID := client.Call("resumable").Events[0].ID
	function.Timeout = usualTimeout
	client.With("Last-Event-Id", eventID).Do(http.MethodGet, "").Result()
}

func TestSessionContinuesOnAColdInstanceAndOnAThawedOne(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	d := deploy(t, lambdatest.REST, fmt.Sprintf("mcpServers: {docs: {url: %q, failure_threshold: 1}}", upstream.URL))
	redisProxy, url := d.redis.BehindProxy(t)
	d.env = append(d.env, "BREAKWATER_REDIS_URL="+url)
	first := d.open(1)
	client := mcptest.NewClient(t, first+"/mcp/docs").Open(mcptest.Legacy)
	client.At(d.open(1) + "/mcp/docs").Call("write").Result()

	for range 30 {
		admin(t, first).OK("GET /health") // when this returns, the last call's invocation is over too
		upstream.Stop()
		upstream.Start()
		redisProxy.Restore() // this closes the function's connections to Redis
		client.Call("write").Result()
	}
	require.Equal(t, 31, upstream.Count("write"))
	require.Equal(t, 1, upstream.Count("initialize"))
	require.Empty(t, admin(t, first).OK("GET /admin/upstreams/docs/errors").Get("events").Array())
}

func TestFunctionThatCannotStartSaysSoAndTriesAgain(t *testing.T) {
	t.Parallel()
	d := deploy(t, lambdatest.REST, docsAt(mcptest.NewServer(t).URL))
	open := bootstrap.asFunction(t, append(d.env, "BREAKWATER_ALLOW_ANONYMOUS=")...)
	mcptest.NewClient(t, d.frontEnd.Open(t, open)+"/mcp/docs").Call("write").Refused(http.StatusServiceUnavailable, "cannot start")
	require.Contains(t, open.Output.String(), "anyone could call")

	redisProxy, url := d.redis.BehindProxy(t)
	redisProxy.Cut()
	d.env = append(d.env, "BREAKWATER_REDIS_URL="+url)
	client := mcptest.NewClient(t, d.open(1)+"/mcp/docs")
	client.Call("write").Refused(http.StatusServiceUnavailable, "cannot start")
	redisProxy.Restore()
	client.Call("write").Result()
}

func TestSilentlyDeadConnectionsToRedisFailNoCall(t *testing.T) {
	t.Parallel()
	d := deploy(t, lambdatest.REST, docsAt(mcptest.NewServer(t).URL))
	redisProxy, url := d.redis.BehindProxy(t)
	d.env = append(d.env, "BREAKWATER_REDIS_URL="+url)
	client := mcptest.NewClient(t, d.open(1)+"/mcp/docs")
	client.Call("write").Result()
	time.Sleep(1500 * time.Millisecond) // the function stays frozen for over a second, after which it distrusts its connections
	redisProxy.SilenceOpenConnections()
	client.Open(mcptest.Legacy).Call("write").Result()
}

func TestHungCallTimesOutHoweverOftenItIsResumed(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	upstream.On("hung", func(x *mcptest.Exchange) {
		x.Event("1", "")
		x.Hang()
	})
	upstream.On(mcptest.Get, func(x *mcptest.Exchange) {
		x.Stream(": open\n")
		x.Hang()
	})
	d := deploy(t, lambdatest.BufferedURL, fmt.Sprintf("mcpServers: {docs: {url: %q, call_timeout: 5s}}", upstream.URL))
	function := bootstrap.asFunction(t, d.env...)
	client := mcptest.NewClient(t, d.frontEnd.Open(t, function)+"/mcp/docs").Open(mcptest.Legacy)
	function.Timeout = 5 * time.Second
	reply := client.Call("hung")
	for resumes := 0; reply.Body == "" && resumes < 3; resumes++ {
		reply = client.With("Last-Event-Id", reply.Events[0].ID).Do(http.MethodGet, "")
	}
	reply.Failed("timeout", "unknown")
	require.Contains(t, reply.Body, "call_timeout")
}

func TestTimeLimitInTheMiddleOfALargeAnswerIsAnError(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	upstream.On("large", func(x *mcptest.Exchange) {
		x.Respond(http.StatusOK, `{"jsonrpc":"2.0","id":1,"result":{"text":"`+strings.Repeat("x", 2<<20))
		x.Hang()
	})
	d := deploy(t, lambdatest.REST, docsAt(upstream.URL))
	function := bootstrap.asFunction(t, d.env...)
	base := d.frontEnd.Open(t, function)
	admin(t, base).OK("GET /health") // so that the cold start does not count against the short limit
	function.Timeout = 4 * time.Second
	mcptest.NewClient(t, base+"/mcp/docs").Call("large").Failed("timeout", "unknown")
}

func TestBatchKeepsTheAnswersThatFitTheFrontEnd(t *testing.T) {
	t.Parallel()
	upstream := mcptest.NewServer(t)
	upstream.On("large", mcptest.Result(`{"text":"`+strings.Repeat("x", 7<<20)+`"}`))
	upstream.On("binary", mcptest.Result(`{"text":"`+strings.Repeat("\xff", 5<<20)+`"}`))
	client := mcptest.NewClient(t, deploy(t, lambdatest.BufferedURL, docsAt(upstream.URL)).open(1)+"/mcp/docs").Open("2025-03-26")
	const member = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q}}`
	batch := fmt.Sprintf("["+member+","+member+","+member+"]", 1, "write", 2, "large", 3, "write")

	array := client.With("Accept", "application/json").Post(batch)
	require.Equal(t, `[[1,2,3],["too_large"]]`, array.Get("[#.id,#.error.data.reason]").Raw)
	events := client.Post(batch).Events
	require.Len(t, events, 3)
	require.Equal(t, "too_large", events[1].Get("error.data.reason").Str)
	require.True(t, events[0].Get("result").Exists() && events[2].Get("result").Exists())

	client.Call("binary").Failed("too_large", "unknown") // it grows by a third in base64
}

func TestAggregateAndTranslationOnLambda(t *testing.T) {
	t.Parallel()
	legacy, modern := mcptest.NewServer(t), mcptest.NewServer(t)
	legacy.SpeakOnly(mcptest.Legacy)
	modern.SpeakOnly(mcptest.Modern)
	modern.On("ask", func(x *mcptest.Exchange) {
		if answers := x.Get("params.inputResponses"); answers.Exists() {
			x.Result(answers.Raw)
		} else {
			x.Result(`{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{}}}}`)
		}
	})
	d := deploy(t, lambdatest.REST, fmt.Sprintf("defaults: {health_check_interval: 5m}\nmcpServers: {docs: {url: %q}, wiki: {url: %q}}", legacy.URL, modern.URL))
	require.Equal(t, int64(2), runJob(healthjob.asFunction(t, d.env...)).Get("Checks").Int())
	client := mcptest.NewClient(t, d.open(2)+"/mcp")
	require.NotContains(t, client.Request("server/discover", `{}`).Result().Raw, "listChanged")
	session := client.Open(mcptest.Legacy)
	for _, c := range []*mcptest.Client{client, session} {
		require.Len(t, c.Request("tools/list", `{}`).Result().Get("tools").Array(), 5)
		c.Call("wiki__write").Result()
	}
	client.Request("tools/call", `{"name":"docs__write","_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}}`).Result()
	require.Equal(t, "{}", legacy.Requests("initialize")[1].Get("params.capabilities").Raw, "a function cannot keep a detached call running")

	call := session.StartCall("wiki__ask")
	require.Equal(t, http.StatusAccepted, session.Post(`{"jsonrpc":"2.0","id":`+call.Next().Get("id").Raw+`,"result":{"action":"accept"}}`).Status)
	require.Equal(t, "accept", call.Finish().Result().Get("q.action").Str)

	session.Do(http.MethodGet, "").Refused(http.StatusMethodNotAllowed, "runs as a function")
	client.Request("subscriptions/listen", `{}`).Refused(http.StatusNotFound, "-32601")
}

func TestFunctionReleasesItsShareOfMaxConcurrencyBeforeItIsFrozen(t *testing.T) {
	t.Parallel()
	upstream, finish := mcptest.NewServer(t), make(chan struct{})
	upstream.On("slow", func(x *mcptest.Exchange) {
		x.Await(finish)
		x.Succeed()
	})
	d := deploy(t, lambdatest.BufferedURL, fmt.Sprintf("mcpServers: {docs: {url: %q, max_concurrency: 1, queue_timeout: 0}}", upstream.URL))
	first, second := mcptest.NewClient(t, d.open(1)+"/mcp/docs"), mcptest.NewClient(t, d.open(1)+"/mcp/docs")
	slow := testkit.Go(func() *mcptest.Reply { return first.Call("slow") })
	testkit.Until(t, "the slow call is running", func() bool { return upstream.Count("slow") == 1 })
	second.Call("write").Failed("overloaded", "no")
	close(finish)
	testkit.Receive(t, slow).Result()
	second.Call("write").Result()
}
