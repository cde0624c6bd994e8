package oauth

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
	"strings"
	"time"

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
	// unclear is set for an answer that may be either a refusal or a transient failure.
	unclear bool
	// notAnEndpoint is set for an answer that may come from something other than an OAuth endpoint.
	notAnEndpoint bool
}

func (e *Error) Error() string { return e.Message }

func permanent(format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...), Permanent: true}
}

// withAdvice adds to the message of an *Error what the operator can do. It returns any other error as it is.
func withAdvice(err error, advice string) error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	advised := *e
	advised.Message += "; " + advice
	return &advised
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

const maxAnswerSize = 1 << 20

var byteOrderMark = []byte("\uFEFF")

// roundTrip makes a GET, or a POST if there is a body, and returns the start of an answer of any status. The secrets are hidden in its error.
func roundTrip(ctx context.Context, client *http.Client, address string, header http.Header, body string, secrets []string) (status int, answer []byte, _ *Error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return 0, nil, permanent("an address in its metadata is not valid")
	}
	req.Header = header
	req.Header.Set("Accept", "application/json")
	res, err := client.Do(req)
	if err != nil {
		return 0, nil, unanswered(address, err, secrets...)
	}
	defer res.Body.Close()
	if answer, err = io.ReadAll(io.LimitReader(res.Body, maxAnswerSize)); err != nil {
		return 0, nil, unanswered(address, err, secrets...)
	}
	return res.StatusCode, bytes.TrimPrefix(answer, byteOrderMark), nil
}

// Fetch makes a GET, or a POST if there is a body, and decodes a JSON answer of any status.
// A success that is not JSON has the status 0. The error is an *Error.
func Fetch[T any](ctx context.Context, client *http.Client, address, body string) (value T, status int, err error) {
	header := http.Header{}
	if body != "" {
		header.Set("Content-Type", "application/json")
	}
	status, data, failure := roundTrip(ctx, client, address, header, body, nil)
	switch {
	case failure != nil:
		return value, 0, failure
	case transient(status):
		return value, 0, &Error{Message: fmt.Sprintf("%s answered HTTP %d", hostOf(address), status)}
	}
	err = json.Unmarshal(data, &value)
	_, onlyWrongTypes := errors.AsType[*json.UnmarshalTypeError](err) // the other fields have been read
	if err != nil && !onlyWrongTypes && status/100 == 2 {
		return value, 0, nil
	}
	return value, status, nil
}

// documentTimeout bounds the wait at one address, so that a login has time left for the next.
const documentTimeout = 10 * time.Second

// fetchFirst returns the first document at the addresses that passes check, which returns ErrNotOffered for JSON
// that is something else. Failing that, it returns the first document that check refused, with the error of check,
// or else the first failure to get an answer, or else ErrNotOffered.
func fetchFirst[T any](ctx context.Context, client *http.Client, addresses []string, check func(T) error) (refused T, _ error) {
	var refusal, failure error
	for _, address := range addresses {
		limited, cancel := context.WithTimeout(ctx, documentTimeout)
		document, status, err := Fetch[T](limited, client, address, "")
		cancel()
		if status != http.StatusOK {
			failure = cmp.Or(failure, err)
			continue
		}
		if err = check(document); err == nil {
			return document, nil
		}
		if refusal == nil && !errors.Is(err, ErrNotOffered) {
			refused, refusal = document, err
		}
	}
	return refused, cmp.Or(refusal, failure, ErrNotOffered)
}
