//go:build compat

package compat

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
)

var httpMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func TestRoutesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		documented := documentedRequests(readOpenAPI(t, release))
		requests := deletesLast(slices.Concat(documented, undocumentedRequests(t, release)))

		released := servedRequests(t, release, requests)
		requireFound(t, released, 100, append(documented,
			"POST /mcp", "POST /mcp/added", "GET /ui", "GET /metrics", "GET /healthz", "GET /readyz",
			"GET /oauth/callback", "GET /.well-known/oauth-client", "GET /.well-known/oauth-protected-resource/mcp/added")...)
		assertKept(t, "routes", released, servedRequests(t, current, requests))
	})
}

// documentedRequests returns a request for each operation, for each of its actions, and for each of its query parameters.
func documentedRequests(api openAPI) (requests []string) {
	for _, op := range api.operations() {
		request := op.method + " " + op.path
		var variants []string
		for _, parameter := range op.parameters {
			name, schema := fmt.Sprint(parameter["name"]), api.follow(parameter["schema"])
			switch parameter["in"] {
			case "query":
				for _, value := range sampleValues(schema) {
					variants = append(variants, fmt.Sprint(request, "?", name, "=", value))
				}
			case "path":
				for _, value := range asList(schema["enum"]) {
					variants = append(variants, strings.Replace(request, "{"+name+"}", fmt.Sprint(value), 1))
				}
			}
		}
		if !strings.Contains(request, "{action}") {
			requests = append(requests, request)
		}
		requests = append(requests, variants...)
	}
	return requests
}

// sampleValues returns values for a query parameter.
func sampleValues(schema object) []any {
	switch {
	case schema["enum"] != nil:
		return asList(schema["enum"])
	case schema["type"] == "boolean":
		return []any{true}
	case schema["type"] == "integer":
		return []any{1}
	case schema["format"] == "date-time":
		return []any{"2026-01-01T00:00:00Z"}
	default:
		return []any{"added"}
	}
}

// undocumentedRequests tries each method on and below each string in the release's code that looks like a path.
// Most of these are not routes, and the release's answer tells which.
func undocumentedRequests(t *testing.T, release build) (requests []string) {
	t.Helper()
	for _, path := range release.findInLiterals(t, `^(/[\w.-]+)+$`).sorted() {
		for _, below := range []string{"", "/", "/added", "/mcp", "/mcp/added"} {
			for _, method := range httpMethods {
				requests = append(requests, method+" "+path+below)
			}
		}
	}
	return requests
}

// deletesLast moves the DELETE requests to the end, since they remove what the others need.
func deletesLast(requests []string) []string {
	var deletes, others []string
	for _, request := range requests {
		if strings.HasPrefix(request, http.MethodDelete) {
			deletes = append(deletes, request)
		} else {
			others = append(others, request)
		}
	}
	return append(others, deletes...)
}

// servedRequests sends requests without a body to a new gateway, and returns those that reach a route.
// A request that succeeds is also named with its status, so that it has to go on succeeding.
func servedRequests(t *testing.T, b build, requests []string) names {
	t.Helper()
	s := newScenario(t)
	g := b.serve(t, redistest.Real(t), s.config)
	s.writeAddedUpstream(g)
	placeholders := strings.NewReplacer(
		"{name}", "added",
		"{id}", g.mcp("/mcp/docs").Open(mcptest.Legacy).Session,
		"{flow_id}", g.ok("POST /admin/upstreams/protected/login").Get("flow_id").Str,
	)
	served := names{}
	for _, request := range requests {
		status := g.do(placeholders.Replace(request)).Status
		if status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			served.add(request)
		}
		if status/100 == 2 {
			served.add(fmt.Sprint(request, " with status ", status))
		}
	}
	return served
}
