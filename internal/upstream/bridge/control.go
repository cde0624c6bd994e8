package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
)

const (
	// tokenHeader carries the bridge's token in place of Authorization, which is then passed on to an HTTP+SSE server.
	tokenHeader = "Breakwater-Bridge-Token"
	// actionHeader marks a request that is for the bridge itself, and names one of the actions below.
	actionHeader = "Breakwater-Bridge-Action"

	restartAction   = "restart"
	challengeAction = "challenge"

	// restartWait is how long the answer to a restart waits for the old processes to go.
	restartWait = 15 * time.Second
)

func (s *Server) act(ctx context.Context, w *responseWriter, action string) error {
	switch action {
	case restartAction:
		ctx, cancel := context.WithTimeout(ctx, restartWait)
		defer cancel()
		if clock.Poll(ctx, s.opener.restart()) != nil {
			w.WriteHeader(http.StatusAccepted)
		}
		return nil
	case challengeAction:
		if _, signsIn := authorizationOf(ctx); !signsIn {
			return nil
		}
		conn, err := s.opener.currentBackend().Dial(ctx)
		if err == nil {
			conn.Close()
		}
		return err
	default:
		return &httpError{http.StatusBadRequest, "the bridge has no such action"}
	}
}

// Restart has the bridge at conn replace its processes, each once its calls have finished.
// It reports whether the old processes are gone. If they are not, the restart goes on.
func Restart(ctx context.Context, conn config.Connection) (finished bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, conn.URL, nil)
	if err != nil {
		return false, err
	}
	for name, value := range withAction(conn, restartAction).Headers {
		req.Header.Set(name, value)
	}
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false, fmt.Errorf("reach the bridge: %w", err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK && res.StatusCode != http.StatusAccepted {
		return false, errors.New("the bridge answered " + res.Status)
	}
	return res.StatusCode == http.StatusOK, nil
}

// Challenge asks the HTTP+SSE server behind the bridge at conn how to sign in, by opening its stream without a token.
func Challenge(ctx context.Context, conn config.Connection) (upstream.Challenge, error) {
	transport, err := upstream.NewTransport(withAction(conn, challengeAction), upstream.DialTCP)
	if err != nil {
		return upstream.Challenge{}, err
	}
	defer transport.Close()
	return transport.Challenge(ctx)
}

func withAction(conn config.Connection, action string) config.Connection {
	headers := map[string]string{actionHeader: action}
	maps.Copy(headers, conn.Headers)
	conn.Headers = headers
	return conn
}

type authorizationKey struct{}

// withAuthorization returns a context whose messages go to an HTTP+SSE server with this Authorization header, or with none for "".
func withAuthorization(ctx context.Context, value string) context.Context {
	return context.WithValue(ctx, authorizationKey{}, value)
}

func authorizationOf(ctx context.Context) (value string, given bool) {
	value, given = ctx.Value(authorizationKey{}).(string)
	return value, given
}
