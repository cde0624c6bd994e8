package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
)

// request is one call of the admin API, at the gateway that BREAKWATER_URL names.
type request struct {
	method string
	path   []string
	query  url.Values
	body   []byte
}

// send returns the body of the answer. A refusal becomes an error in the gateway's words.
func (r request) send(ctx context.Context) ([]byte, error) {
	o, err := app.OptionsFromEnvironment(ctx)
	if err != nil {
		return nil, err
	}
	settings := o.Settings
	address := settings.URL
	for _, segment := range r.path {
		address = address.JoinPath(url.PathEscape(segment))
	}
	address.RawQuery = r.query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.method, address.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	for _, token := range []string{settings.ViewerToken, settings.AdminToken} {
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
	}
	res, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the gateway at %s (BREAKWATER_URL): %w", config.RedactURL(settings.URL.String()), failed.Err)
	} else if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return nil, fmt.Errorf("read the gateway's answer: %w", err)
	}
	return body, refusal(res.StatusCode, body)
}

func refusal(status int, body []byte) error {
	message := gjson.GetBytes(body, "error.message").Str
	switch {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s; set BREAKWATER_ADMIN_TOKEN", plain(message))
	case message != "":
		return errors.New(plain(message))
	case status/100 != 2 && !gjson.GetBytes(body, "health").Exists(): // an unhealthy entry comes with 503
		return fmt.Errorf("the gateway answered HTTP %d: %.200s", status, plain(string(bytes.TrimSpace(body))))
	default:
		return nil
	}
}

// fetch sends a request and decodes its answer.
func fetch[T any](ctx context.Context, r request) (value T, err error) {
	body, err := r.send(ctx)
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = errors.New("what answered at BREAKWATER_URL is no Breakwater gateway")
	}
	return value, err
}
