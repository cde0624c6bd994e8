package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
)

// remote is the gateway that the operator's commands talk to.
type remote struct {
	flag  string
	url   *url.URL
	token string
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
		if address, err = url.Parse(g.flag); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return errors.New("--url must be an address such as http://127.0.0.1:8080")
		}
	}
	g.url, g.token = address, cmp.Or(o.Settings.AdminToken, o.Settings.ViewerToken)
	return nil
}

// at returns the address of a route. Each segment stays one, whatever it holds.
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

// refusal is the gateway's own word on a request.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

// send returns the body of the answer.
func (g *remote) send(ctx context.Context, r request) ([]byte, error) {
	if err := g.locate(ctx); err != nil {
		return nil, err
	}
	address := g.at(r.path...)
	address.RawQuery = r.query.Encode()
	patience := time.Minute // an action may wait for its upstream
	if r.method == http.MethodGet {
		patience = 15 * time.Second
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/json"); g.token != "" {
		req.Header.Set("Authorization", "Bearer "+g.token)
	}
	req.Close = true
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // or a POST would become a GET that succeeds
	res, err := (&http.Client{Timeout: patience, CheckRedirect: stay}).Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, g.unreachable(failed.Err)
	} else if err != nil {
		return nil, err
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

var errNoGateway = errors.New("what answered at BREAKWATER_URL is no Breakwater gateway")

func refusalIn(status int, body []byte) error {
	switch message := plain(gjson.GetBytes(body, "error.message").Str); {
	case message != "" && status == http.StatusUnauthorized:
		return &refusal{status, message + "; set BREAKWATER_ADMIN_TOKEN"}
	case message != "":
		return &refusal{status, message}
	case status/100 != 2 && !gjson.GetBytes(body, "health").Exists(): // an unhealthy entry comes with 503
		return fmt.Errorf("the gateway answered HTTP %d: %.200s", status, plain(string(bytes.TrimSpace(body))))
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
	report, _ := fetch[health.Report](ctx, g, get("health")) // then there is nothing to offer
	for _, e := range report.Upstreams {
		names = append(names, cobra.CompletionWithDesc(plain(e.Name), plain(e.Health.Summary)))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
