package lambda

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// One request, as each front end sends it: POST /mcp/docs?a=1&a=x%20y, with a repeated header and a body in base64.
const encodedBody = `"body":"/wB7fQ==","isBase64Encoded":true`

var frontEndEvents = map[string]string{
	"a REST API": `{"resource":"/{proxy+}","path":"/base/mcp/docs","pathParameters":{"proxy":"mcp/docs"},"httpMethod":"POST",
		"headers":{"x-twice":"2"},"multiValueHeaders":{"x-twice":["1"],"X-Twice":[],"Host":["h"]},"queryStringParameters":{"a":"x y"},
		"multiValueQueryStringParameters":{"a":["1","x y"]},"requestContext":{"stage":"prod"},` + encodedBody + `}`,
	"an HTTP API": `{"version":"2.0","rawPath":"/prod/mcp/docs","rawQueryString":"a=1&a=x%20y","headers":{"x-twice":"1","host":"h"},
		"requestContext":{"stage":"prod","domainName":"id.execute-api.example","http":{"method":"POST"}},` + encodedBody + `}`,
	"a function URL": `{"version":"2.0","rawPath":"/mcp/d%6Fcs","rawQueryString":"a=1&a=x%20y","headers":{"x-twice":"1","host":"h"},
		"requestContext":{"stage":"$default","domainName":"id.lambda-url.example","http":{"method":"POST"}},` + encodedBody + `}`,
	"a load balancer": `{"httpMethod":"POST","path":"/mcp/docs","multiValueQueryStringParameters":{"a":["1","x%20y"]},
		"multiValueHeaders":{"x-twice":["1"],"host":["h"]},"requestContext":{"elb":{}},` + encodedBody + `}`,
}

func invoke(ctx context.Context, t *testing.T, event string, streams bool, serve http.HandlerFunc) (string, error) {
	t.Helper()
	response, err := adapter{serve, streams, slog.New(slog.DiscardHandler)}.invoke(ctx, []byte(event))
	require.NoError(t, err)
	payload, err := io.ReadAll(response)
	return string(payload), err
}

func TestEachFrontEndsEventIsTheSameRequest(t *testing.T) {
	for name, event := range frontEndEvents {
		event = strings.Replace(event, `"x-twice":["1"]`, `"x-twice":["1","2"]`, 1)
		event = strings.Replace(event, `"x-twice":"1"`, `"x-twice":"1,2"`, 1)
		front, err := frontEndOf([]byte(event), true)
		require.NoError(t, err)
		require.Equal(t, name, front.name)
		r, err := front.request(t.Context(), []byte(event))
		require.NoError(t, err)
		body, _ := io.ReadAll(r.Body)
		got := fmt.Sprintf("%s %s%s %q %s %q", r.Method, r.Host, r.URL.Path, r.URL.Query()["a"], strings.Join(r.Header["X-Twice"], ","), body)
		require.Equal(t, `POST h/mcp/docs ["1" "x y"] 1,2 "\xff\x00{}"`, got, name)
	}
	_, err := frontEndOf([]byte(`{"source":"aws.events"}`), true)
	require.ErrorIs(t, err, errUnknownFrontEnd)
	require.Equal(t, "/production", withoutStage("/production", "prod"))
}

func TestResponseHasEachFrontEndsShape(t *testing.T) {
	serve := func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Vary"], w.Header()["Set-Cookie"] = []string{"A", "B"}, []string{"a=1", "b=2"}
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write([]byte{0xff})
	}
	for name, want := range map[string]string{
		"a REST API":      `[201,["A","B"],["a=1","b=2"],"/w==",true]`,
		"an HTTP API":     `[201,"A, B",["a=1","b=2"],"/w==",true]`,
		"a load balancer": `[201,"201 Created",["A","B"],["a=1","b=2"],"/w==",true]`,
	} {
		payload, err := invoke(t.Context(), t, frontEndEvents[name], false, serve)
		require.NoError(t, err)
		fields := "[statusCode,statusDescription,headers.Vary,multiValueHeaders.Vary,cookies,multiValueHeaders.Set-Cookie,body,isBase64Encoded]"
		require.Equal(t, want, strings.Replace(gjson.Get(payload, fields).Raw, ",null", "", 1), name)
	}
}

func TestPanicEndsOnlyItsRequest(t *testing.T) {
	for _, streams := range []bool{false, true} {
		payload, err := invoke(t.Context(), t, frontEndEvents["a REST API"], streams, func(http.ResponseWriter, *http.Request) { panic("oops") })
		require.NoError(t, err)
		require.Equal(t, int64(500), gjson.Get(payload, "statusCode").Int())
		require.NotContains(t, payload, "oops")
	}
	_, err := invoke(t.Context(), t, frontEndEvents["a REST API"], true, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		panic("oops")
	})
	require.Error(t, err, "an aborted stream must not look complete")
}

func TestHandlerIsStoppedBeforeTheNearestTimeLimit(t *testing.T) {
	for _, c := range []struct {
		event, accept  string
		streams        bool
		function, want time.Duration
		limitedBy      string
	}{
		{"a REST API", "text/event-stream", true, 15 * time.Minute, 897 * time.Second, "its Lambda function (15m0s)"},
		{"a REST API", "application/json", true, 15 * time.Minute, 297 * time.Second, "a REST API (5m0s)"},
		{"a REST API", "", false, 15 * time.Minute, 26 * time.Second, "a buffered REST API (29s)"},
		{"an HTTP API", "", true, 15 * time.Minute, 27 * time.Second, "an HTTP API (30s)"},
		{"an HTTP API", "", true, 3 * time.Second, 2 * time.Second, "its Lambda function (3s)"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.function)
			defer cancel()
			began, event := time.Now(), strings.Replace(frontEndEvents[c.event], `"Host":`, fmt.Sprintf(`"Accept":[%q],"Host":`, c.accept), 1)
			payload, err := invoke(ctx, t, event, c.streams, func(w http.ResponseWriter, r *http.Request) {
				<-r.Context().Done()
				_, _ = fmt.Fprint(w, context.Cause(r.Context()))
			})
			require.NoError(t, err)
			require.Contains(t, payload, c.limitedBy)
			require.Equal(t, c.want, time.Since(began))
		})
	}
}

func FuzzEvent(f *testing.F) {
	for _, event := range frontEndEvents {
		f.Add([]byte(event))
	}
	f.Fuzz(func(t *testing.T, event []byte) {
		if front, err := frontEndOf(event, true); err == nil {
			r, err := front.request(t.Context(), event)
			require.NotEqual(t, r == nil, err == nil)
		}
	})
}

func FuzzEncodedSize(f *testing.F) {
	f.Add("a\"\\\n\t\x00<\u2028é")
	f.Fuzz(func(t *testing.T, body string) {
		body = strings.ToValidUTF8(body, "")
		b := newBuffered(frontEnd{maxSize: bufferedSize})
		_, _ = io.WriteString(b, body)
		response, err := b.payload()
		require.NoError(t, err)
		payload, _ := io.ReadAll(response)
		require.LessOrEqual(t, len(gjson.GetBytes(payload, "body").Raw)-2, encodedSize([]byte(body)))
	})
}

func TestResourceWithAPrefixKeepsIt(t *testing.T) {
	for _, fields := range []string{
		`"resource":"/mcp/{proxy+}","pathParameters":{"proxy":"docs"}`, `"resource":"/mcp/{name}","pathParameters":{"name":"docs"}`, `"resource":"/mcp/docs"`,
	} {
		a, err := fromREST([]byte(`{"path":"/base/mcp/docs",` + fields + `}`))
		require.NoError(t, err)
		require.Equal(t, "/mcp/docs", a.path)
	}
}

func TestFrontEndsTimeLimitCountsTheColdStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		event := strings.Replace(frontEndEvents["an HTTP API"], `"stage"`, fmt.Sprintf(`"timeEpoch":%d,"stage"`, began.Add(-8*time.Second).UnixMilli()), 1)
		_, err := invoke(t.Context(), t, event, true, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		require.NoError(t, err)
		require.Equal(t, 19*time.Second, time.Since(began))
	})
}
