package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/upstream/egress"
)

const dialTime = 30 * time.Second

// stream is a link over the HTTP+SSE transport of 2024-11-05: a GET stream, whose first event says where to POST.
type stream struct {
	conn     config.Connection
	client   *http.Client
	body     io.Closer
	events   *sse.Reader
	endpoint string
	hangUp   context.CancelFunc
}

// Stream returns what dials an HTTP+SSE server.
func Stream(conn config.Connection) func(context.Context) (Link, error) {
	return func(dialling context.Context) (Link, error) {
		client, err := egress.System().Client(conn, egress.Anywhere)
		if err != nil {
			return nil, err
		}
		client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
			if len(via) > 3 || next.Method != via[0].Method || config.OriginOf(next.URL) != config.OriginOf(via[0].URL) {
				return http.ErrUseLastResponse // its headers go nowhere else
			}
			return nil
		}
		ctx, hangUp := context.WithCancel(context.Background())
		defer context.AfterFunc(dialling, hangUp)()
		defer time.AfterFunc(dialTime, hangUp).Stop()
		s := &stream{conn: conn, client: client, hangUp: hangUp}
		if err := s.dial(ctx); err != nil {
			s.Close()
			return nil, err
		}
		return s, nil
	}
}

func (s *stream) dial(ctx context.Context) error {
	res, err := s.do(ctx, http.MethodGet, s.conn.URL, nil) //nolint:bodyclose // Close does
	if err != nil {
		return err
	}
	s.body, s.events = res.Body, sse.NewReader(res.Body, maxMessage)
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered HTTP %d", res.StatusCode)
	}
	for {
		event, err := s.events.Next()
		if err != nil {
			return fmt.Errorf("its stream has no endpoint event: %w", err)
		}
		if event.Name != "endpoint" {
			continue
		}
		endpoint, err := res.Request.URL.Parse(strings.TrimSpace(string(event.Data)))
		if err != nil || config.OriginOf(endpoint) != config.OriginOf(res.Request.URL) {
			return errors.New("its endpoint event points to another server")
		}
		s.endpoint = endpoint.String()
		return nil
	}
}

// do returns errors without the address, which may hold a key.
func (s *stream) do(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its address is not a valid URL")
	}
	for name, value := range s.conn.Headers {
		req.Header.Set(name, value)
	}
	if req.Header.Set("Accept", sse.ContentType); body != nil {
		req.Header.Set("Accept", "*/*")
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := s.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return res, err
}

// Send implements Link.
func (s *stream) Send(ctx context.Context, message []byte) error {
	res, err := s.do(ctx, http.MethodPost, s.endpoint, message)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && ctx.Err() == nil {
		return ErrGone
	} else if err != nil {
		return err
	}
	switch _ = res.Body.Close(); {
	case res.StatusCode == http.StatusNotFound:
		return ErrGone
	case res.StatusCode/100 != 2:
		return fmt.Errorf("it answered HTTP %d", res.StatusCode)
	default:
		return nil
	}
}

// Receive implements Link.
func (s *stream) Receive() ([]byte, error) {
	for {
		switch event, err := s.events.Next(); {
		case err != nil:
			return nil, err
		case event.Rest != nil:
			return nil, fmt.Errorf("it sent a message larger than %d MiB", maxMessage>>20)
		case event.Name == "" || event.Name == "message":
			return event.Data, nil
		}
	}
}

// Close implements Link.
func (s *stream) Close() {
	if s.hangUp(); s.body != nil {
		_ = s.body.Close()
	}
}
