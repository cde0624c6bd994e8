package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/upstream/egress"
)

const dialTimeout = 30 * time.Second

// sseConn is a Conn over the HTTP+SSE transport of 2024-11-05: a GET stream, whose first event says where to POST.
type sseConn struct {
	conn     config.Connection
	client   *http.Client
	events   *sse.Reader
	endpoint string
	cancel   context.CancelFunc
}

// Stream returns a Server.Dial that connects to an HTTP+SSE server.
func Stream(conn config.Connection) func(context.Context) (Conn, error) {
	return func(dialling context.Context) (Conn, error) {
		client, err := egress.System().Client(conn, egress.Anywhere)
		if err != nil {
			return nil, err
		}
		client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
			if len(via) > 3 || next.Method != via[0].Method || config.OriginOf(next.URL) != config.OriginOf(via[0].URL) {
				return http.ErrUseLastResponse // the configured headers must not go to another server
			}
			return nil
		}
		ctx, cancel := context.WithCancel(context.Background())
		defer context.AfterFunc(dialling, cancel)()
		defer time.AfterFunc(dialTimeout, cancel).Stop()
		s := &sseConn{conn: conn, client: client, cancel: cancel}
		if err := s.dial(ctx); err != nil {
			s.Close()
			return nil, err
		}
		return s, nil
	}
}

func (s *sseConn) dial(ctx context.Context) error {
	res, err := s.do(ctx, http.MethodGet, s.conn.URL, nil)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = res.Body.Close() })
	s.events = sse.NewReader(res.Body, maxMessage)
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered HTTP %d", res.StatusCode)
	}
	for {
		event, err := s.events.Next()
		if err != nil {
			return fmt.Errorf("the server's stream has no endpoint event: %w", err)
		}
		if event.Name != "endpoint" {
			continue
		}
		endpoint, err := res.Request.URL.Parse(strings.TrimSpace(string(event.Data)))
		if err != nil || config.OriginOf(endpoint) != config.OriginOf(res.Request.URL) {
			return errors.New("the endpoint event points to another server")
		}
		s.endpoint = endpoint.String()
		return nil
	}
}

// do sends a request. Its errors leave out the address, which may contain a key.
func (s *sseConn) do(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the server's address is not a valid URL")
	}
	for name, value := range s.conn.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Accept", sse.ContentType)
	if body != nil {
		req.Header.Set("Accept", "*/*")
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := s.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return res, err
}

// Send implements Conn.
func (s *sseConn) Send(ctx context.Context, message []byte) error {
	res, err := s.do(ctx, http.MethodPost, s.endpoint, message)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && ctx.Err() == nil {
		return ErrGone
	} else if err != nil {
		return err
	}
	_ = res.Body.Close()
	switch {
	case res.StatusCode == http.StatusNotFound:
		return ErrGone
	case res.StatusCode/100 != 2:
		return fmt.Errorf("the server answered HTTP %d", res.StatusCode)
	default:
		return nil
	}
}

// Receive implements Conn.
func (s *sseConn) Receive() ([]byte, error) {
	for {
		switch event, err := s.events.Next(); {
		case err != nil:
			return nil, err
		case event.Rest != nil:
			return nil, fmt.Errorf("the server sent a message larger than %d MiB", maxMessage>>20)
		case event.Name == "" || event.Name == "message":
			return event.Data, nil
		}
	}
}

// Close implements Conn.
func (s *sseConn) Close() { s.cancel() }
