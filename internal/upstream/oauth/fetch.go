package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
)

// Error is a step of signing in that failed. Its text holds no secret.
type Error struct {
	Message string
	// Permanent is set if trying again will not help.
	Permanent bool
	// Code is the server's OAuth error code, if it sent one. It is not for display.
	Code string
}

func (e *Error) Error() string { return e.Message }

func permanent(format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...), Permanent: true}
}

// unanswered describes a request that got no valid response. It names only the host, since a URL may hold a key.
// net/http quotes a malformed response in err, so the request's secrets are hidden, before the text is shortened.
func unanswered(address string, err error, secrets ...string) *Error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		address, err = failed.URL, failed.Err
	}
	message := fmt.Sprintf("the request to %s failed: %.200s", hostOf(address), config.Hide(err.Error(), secrets...))
	return &Error{Message: message, Permanent: errors.Is(err, egress.ErrOffLimits)}
}

func hostOf(address string) string {
	if u, err := url.Parse(address); err == nil {
		return fmt.Sprintf("%.100s", u.Host)
	}
	return "its server"
}

// transient reports whether a status points to a failure that may go away by itself.
func transient(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// Fetch makes a GET, or a POST if there is a body, and decodes a JSON answer of any status.
// A success that cannot be decoded has the status 0. The error is an *Error.
func Fetch[T any](ctx context.Context, client *http.Client, address, body string) (value T, status int, err error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return value, 0, permanent("an address in its metadata is not valid")
	}
	req.Header.Set("Accept", "application/json")
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := client.Do(req)
	if err != nil {
		return value, 0, unanswered(address, err)
	}
	defer res.Body.Close()
	data, err := io.ReadAll(io.LimitReader(res.Body, 1<<20))
	switch {
	case err != nil:
		return value, 0, unanswered(address, err)
	case transient(res.StatusCode):
		return value, 0, &Error{Message: fmt.Sprintf("%s answered HTTP %d", hostOf(address), res.StatusCode)}
	case json.Unmarshal(data, &value) != nil && res.StatusCode/100 == 2:
		return value, 0, nil
	}
	return value, res.StatusCode, nil
}

// fetchFirst returns the document at the first of the addresses that has one.
func fetchFirst[T any](ctx context.Context, client *http.Client, addresses []string) (T, error) {
	for _, address := range addresses {
		if document, status, err := Fetch[T](ctx, client, address, ""); err != nil || status == http.StatusOK {
			return document, err
		}
	}
	return *new(T), ErrNotOffered
}
