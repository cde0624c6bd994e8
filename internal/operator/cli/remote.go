package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
)

// remote is the gateway that the operator's commands talk to.
type remote struct {
	// flag is the value of --url, and url the address in use once locate has run.
	flag string
	url  *url.URL
	// token is the admin or viewer token from the environment. Without one, the saved sign-in is used.
	token string
	// reason goes into the audit entry of each change.
	reason string
}

// locate reads the flag and the environment, once.
func (g *remote) locate(ctx context.Context) error {
	if g.url != nil {
		return nil
	}
	o, err := app.OptionsFromEnvironment(ctx)
	if err != nil {
		return err
	}
	address := o.Settings.URL
	if g.flag != "" {
		address = parseHTTPURL(g.flag)
		if address == nil {
			return errors.New("--url must be an address such as http://127.0.0.1:8080")
		}
	}
	g.url, g.token = address, cmp.Or(o.Settings.AdminToken, o.Settings.ViewerToken)
	return nil
}

// parseHTTPURL returns nil unless text is an absolute http or https URL.
func parseHTTPURL(text string) *url.URL {
	if u, err := url.Parse(text); err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return u
	}
	return nil
}

// at returns the address of a route. Each argument is escaped so that it stays one path segment.
func (g *remote) at(path ...string) *url.URL {
	address := g.url
	for _, segment := range path {
		escaped := map[string]string{"": "%00", ".": "%2E", "..": "%2E%2E"}[segment]
		address = address.JoinPath(cmp.Or(escaped, url.PathEscape(segment)))
	}
	return address
}

// request is one call of the admin API.
type request struct {
	method string
	path   []string
	query  url.Values
	body   []byte
}

func get(path ...string) request { return request{method: http.MethodGet, path: path} }

func post(body []byte, path ...string) request {
	return request{method: http.MethodPost, path: path, body: body}
}

func del(path ...string) request { return request{method: http.MethodDelete, path: path} }

// refusal is an error response from the gateway itself.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

// isRefusal reports whether the gateway has refused a request with one of the statuses.
func isRefusal(err error, statuses ...int) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(statuses, refused.status)
}

// bearerToken returns the given token, or else that of the saved sign-in, or "" if there is neither.
func (g *remote) bearerToken(ctx context.Context, given string) (string, error) {
	if given != "" {
		return given, nil
	}
	return g.signIn().Token(ctx)
}

// send sends a request, and returns the body of the answer.
func (g *remote) send(ctx context.Context, r request) ([]byte, error) {
	if err := g.locate(ctx); err != nil {
		return nil, err
	}
	address := g.at(r.path...)
	query := url.Values{}
	maps.Copy(query, r.query)
	isAudited := r.method != http.MethodGet || slices.Equal(r.path, []string{"admin", "backup"})
	if isAudited && g.reason != "" {
		query.Set("reason", g.reason)
	}
	address.RawQuery = query.Encode()
	timeout := time.Minute // an action may wait for its upstream
	if r.method == http.MethodGet {
		timeout = 15 * time.Second
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	token, err := g.bearerToken(ctx, g.token)
	if err != nil {
		return nil, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true
	// Following a redirect would turn a POST into a GET that succeeds.
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	res, err := (&http.Client{Timeout: timeout, CheckRedirect: noRedirect}).Do(req)
	if err != nil {
		return nil, g.unreachable(errors.Unwrap(err)) // Do's errors are all *url.Error, which quotes the URL
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return nil, fmt.Errorf("read the gateway's answer: %w", err)
	}
	return body, refusalIn(res.StatusCode, body)
}

func (g *remote) unreachable(cause error) error {
	return fmt.Errorf("cannot reach the gateway at %s (BREAKWATER_URL): %w", config.RedactURL(g.url.String()), cause)
}

var errNoGateway = errors.New("the server at BREAKWATER_URL is not a Breakwater gateway")

func refusalIn(status int, body []byte) error {
	switch message := sanitize(gjson.GetBytes(body, "error.message").Str); {
	case message != "" && status == http.StatusUnauthorized:
		return &refusal{status, message + "; set BREAKWATER_ADMIN_TOKEN, or run `breakwater signin` if the gateway has sso"}
	case message != "":
		return &refusal{status, message}
	case status/100 != 2 && !gjson.GetBytes(body, "health").Exists(): // an unhealthy entry comes with 503
		return fmt.Errorf("the gateway answered HTTP %d: %.200s", status, sanitize(string(bytes.TrimSpace(body))))
	default:
		return nil
	}
}

// fetch sends a request and decodes its answer.
func fetch[T any](ctx context.Context, g *remote, r request) (value T, err error) {
	body, err := g.send(ctx, r)
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = errNoGateway
	}
	return value, err
}

// completeName completes a first argument with the names of the upstreams.
func (g *remote) completeName(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	report, _ := fetch[health.Report](ctx, g, get("health")) // an error means no completions
	for _, e := range report.Upstreams {
		names = append(names, cobra.CompletionWithDesc(sanitize(e.Name), sanitize(e.Health.Summary)))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
