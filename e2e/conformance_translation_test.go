//go:build conformance

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/testing/mcptest"
)

// aggregateShim returns the URL of a proxy for /mcp that hides the prefix "docs__", since the suite uses the tools' original names.
func aggregateShim(t *testing.T, base string) string {
	t.Helper()
	target, err := url.Parse(base)
	require.NoError(t, err)
	shim := httptest.NewServer(&httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
			body, _ := io.ReadAll(r.In.Body)
			namePaths := map[string]string{"tools/call": "params.name", "prompts/get": "params.name", "completion/complete": "params.ref.name"}
			path := namePaths[gjson.GetBytes(body, "method").Str]
			if name := gjson.GetBytes(body, path).Str; name != "" && name != "upstream_servers" {
				body, _ = sjson.SetBytes(body, path, "docs__"+name)
				if r.In.Header.Get("Mcp-Name") == name {
					r.Out.Header.Set("Mcp-Name", "docs__"+name)
				}
			}
			r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		},
		ModifyResponse: func(res *http.Response) error {
			if res.Header.Get("Content-Type") != "application/json" {
				return nil
			}
			body, err := io.ReadAll(res.Body)
			body = bytes.ReplaceAll(body, []byte(`"name":"docs__`), []byte(`"name":"`))
			res.Body = io.NopCloser(bytes.NewReader(body))
			res.Header.Del("Content-Length")
			return err
		},
	})
	t.Cleanup(func() {
		shim.CloseClientConnections()
		shim.Close()
	})
	return shim.URL + "/mcp"
}

func TestConformanceAcrossErasAndOnTheAggregateRoute(t *testing.T) {
	for client := range scoredScenarios {
		for server := range scoredScenarios {
			for _, route := range []string{"/mcp/docs", "/mcp"} {
				if client == server && route != "/mcp" {
					continue
				}
				t.Run(fmt.Sprintf("%s client of a %s server at %s", client, server, route), func(t *testing.T) {
					f := fixedProtocolFleet(t, server)
					endpoint := f.base + route
					if route == "/mcp" {
						endpoint = aggregateShim(t, f.base)
					}
					requireSuite(t, endpoint, client, ruledOutByEra(client, server))
				})
			}
		}
	}
}

// ruledOutByEra returns the scenarios that need a feature which the server's era lacks, with the reason for each.
func ruledOutByEra(client, server string) map[string]string {
	const (
		requests = "its tool sends the client a request, which a modern server cannot do"
		keys     = "it expects its questions under given keys, or several at once, and a legacy server asks one at a time and has no keys"
	)
	switch {
	case client == server:
		return nil
	case server == mcptest.Modern:
		return map[string]string{
			"tools-call-sampling": requests, "tools-call-elicitation": requests,
			"elicitation-sep1034-defaults": requests, "elicitation-sep1330-enums": requests,
		}
	default:
		return map[string]string{
			"input-required-result-basic-elicitation":       keys,
			"input-required-result-multi-round":             keys,
			"input-required-result-multiple-input-requests": keys,
		}
	}
}

func TestConformanceOfTypeScriptClientsAcrossEras(t *testing.T) {
	for _, c := range []struct{ sdk, client, server string }{{"v1", mcptest.Legacy, mcptest.Modern}, {"v2", mcptest.Modern, mcptest.Legacy}} {
		t.Run(c.sdk, func(t *testing.T) {
			f := fixedProtocolFleet(t, c.server)
			for route, prefix := range map[string]string{"/mcp/docs": "", "/mcp": "docs__"} {
				client := node(t, "client.js", c.sdk, f.base+route, c.client, c.server, prefix)
				require.Zero(t, client.Wait())
				require.Contains(t, client.Output.String(), "all worked")
			}
		})
	}
}
