package upstream

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
)

// rotating is an Authorizer that has forgotten each token by the time the response comes.
type rotating struct{}

func (rotating) Authorize(_ context.Context, req *http.Request, _ []byte) error {
	req.Header = req.Header.Clone()
	req.Header.Set("Authorization", "Bearer SECRET/token+1")
	return nil
}

func TestErrorsLoseTheSecretsThatTheyQuote(t *testing.T) {
	large := strings.Repeat("x", 2<<20)
	rpcError := func(quoted string) string {
		return `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":` + wire.Quote(quoted) + `,"data":{` + wire.Quote(quoted) + `:9007199254740993}}}`
	}
	toolError := func(quoted string) string {
		return `{"jsonrpc":"2.0","id":1,"result":{"isError":true,"content":[{"type":"text","text":` + wire.Quote(quoted) + `}]}}`
	}
	for name, c := range map[string]struct {
		status int
		body   func(quoted string) string
	}{
		"text with 400":       {400, func(q string) string { return q }},
		"HTML with 404":       {404, html.EscapeString},
		"URL-encoded text":    {400, url.QueryEscape},
		"other JSON with 400": {400, func(q string) string { return `{"detail":` + strings.ReplaceAll(wire.Quote(q), "/", `\/`) + `}` }},
		"JSON-RPC with 400":   {400, rpcError},
		"beside the error":    {400, func(q string) string { return `{"error":{"code":400},"request":` + wire.Quote(q) + `}` }},
		"beside a result":     {400, func(q string) string { return `{"result":null,"errors":[` + wire.Quote(q) + `]}` }},
		"JSON within a text":  {200, func(q string) string { return toolError(strings.ReplaceAll(q, "/t", `\/t`)) }},
		"lower-case escapes": {400, func(q string) string {
			return strings.NewReplacer("%2F", "%2f", "%2B", "%2b", "%3C", "%3c", "%3E", "%3e").Replace(url.QueryEscape(q))
		}},
		"JSON-RPC with 500": {500, rpcError},
		"JSON-RPC with 200": {200, rpcError},
		"escaped JSON-RPC":  {200, func(q string) string { return strings.ReplaceAll(rpcError(q), "SECRET", `\u0053ECRET`) }},
		"large JSON-RPC":    {200, func(q string) string { return rpcError(large + q) }},
		"on a stream":       {200, func(q string) string { return "data: " + rpcError(q) + "\n\n" }},
		"tool error":        {200, toolError},
		"pooled tool error": {200, func(q string) string { return toolError(large[:64<<10] + q) }},
		"large tool error":  {200, func(q string) string { return toolError(large + q) }},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body := c.body(fmt.Sprintf("cannot POST %s with %s, %s and %s", r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("X-Key"), r.Cookies()[0].Value))
				if strings.HasPrefix(body, "data:") {
					w.Header().Set("Content-Type", "text/event-stream")
				}
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, body)
			}))
			defer server.Close()
			client := newClient(t, config.Connection{URL: server.URL + "/s/SECRET1/mcp?key=SECRET2", Headers: map[string]string{"X-Key": "SECRET<3>", "Cookie": "sid=SECRET4; theme=dark"}})
			client.Authorizer = rotating{}

			answer, err := post(t, client, write)
			got := string(answer.Event.Data)
			if err != nil {
				got = string(AsError(err).Body.Raw)
			} else {
				require.Equal(t, wire.Response, wire.Inspect(answer.Event.Data).Kind)
			}
			got = strings.ReplaceAll(got, large[:1<<10], "")
			require.Contains(t, got, "cannot")
			require.Contains(t, got, config.Hidden)
			require.NotContains(t, got, "ECRET")
		})
	}
}

func TestOnlySecretsInErrorsAreChanged(t *testing.T) {
	for _, body := range []string{
		`{"jsonrpc":"2.0","id":1,"error":{"code":-1, "message":"caf\u00e9 \/ \ud83d","data":[1.0,123456789]}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"a message about 123456789"}]}}`,
		`{"jsonrpc":"2.0","id":1,"error":{"code":-32042,"message":"no issues","data":"https://app.example.com/team42/connect?workspace=acme-prod"}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"isError":true,"content":[{"type":"resource"}]}}`,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		defer server.Close()
		client := newClient(t, config.Connection{
			URL:     server.URL + "/team42/mcp?workspace=acme-prod",
			Headers: map[string]string{"X-Token": "123456789", "X-Key": "message", "X-Toolsets": "issues", "X-Kind": "resource"},
		})
		answer, err := post(t, client, write)
		require.NoError(t, err)
		require.Equal(t, body, string(answer.Event.Data))
	}
}
