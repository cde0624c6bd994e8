package mcptest

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// Event is one event of a stream.
type Event struct{ ID, Data string }

// Get returns the value at a gjson path in the event's message.
func (e Event) Get(path string) gjson.Result { return gjson.Get(e.Data, path) }

// Reply is a response that has ended.
type Reply struct {
	Status int
	Header http.Header
	// Body is the whole body, or the data of a stream's last event.
	Body   string
	Events []Event
	// Err is set if there was no response, or it was cut short.
	Err error

	tb testing.TB
}

// Get returns the value at a gjson path in the body.
func (r *Reply) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Result returns the JSON-RPC result, and fails the test if there is none.
func (r *Reply) Result() gjson.Result {
	r.tb.Helper()
	require.NoError(r.tb, r.Err)
	require.Equal(r.tb, http.StatusOK, r.Status, r.Body)
	require.True(r.tb, r.Get("result").Exists(), "no result in %s", r.Body)
	return r.Get("result")
}

// Failed checks that the reply is the gateway's error with the given
// values of "reason" and "executed", and returns the error's data.
func (r *Reply) Failed(reason, executed string) gjson.Result {
	r.tb.Helper()
	require.NoError(r.tb, r.Err)
	require.Equal(r.tb, http.StatusOK, r.Status, r.Body)
	require.Equal(r.tb, int64(-31000), r.Get("error.code").Int(), r.Body)
	require.Equal(r.tb, reason+", executed: "+executed, r.Reason()+", executed: "+r.Get("error.data.executed").Str, r.Body)
	return r.Get("error.data")
}

// Refused checks the status, and that the body contains words.
func (r *Reply) Refused(status int, words string) {
	r.tb.Helper()
	require.NoError(r.tb, r.Err)
	require.Equal(r.tb, status, r.Status, r.Body)
	require.Contains(r.tb, r.Body+r.Get("error.message").Str, words)
}

// Unanswered checks that the reply is a stream that has ended cleanly without an answer.
func (r *Reply) Unanswered() {
	r.tb.Helper()
	require.NoError(r.tb, r.Err)
	require.Equal(r.tb, "text/event-stream", r.Header.Get("Content-Type"))
	require.False(r.tb, r.Get("result").Exists() || r.Get("error").Exists(), r.Body)
}

// Reason returns the reason of the gateway's error, or "".
func (r *Reply) Reason() string { return r.Get("error.data.reason").Str }

// Stream is a response that is still arriving.
type Stream struct {
	Reply
	body  io.ReadCloser
	lines *bufio.Reader
}

func newStream(tb testing.TB, res *http.Response, err error) *Stream {
	tb.Helper()
	if err != nil {
		return &Stream{Reply: Reply{tb: tb, Err: err}}
	}
	return &Stream{Reply: Reply{tb: tb, Status: res.StatusCode, Header: res.Header}, body: res.Body, lines: bufio.NewReader(res.Body)}
}

// Next returns the next event, and fails the test if there is none.
func (s *Stream) Next() Event {
	s.tb.Helper()
	require.NoError(s.tb, s.Err)
	require.Equal(s.tb, "text/event-stream", s.Header.Get("Content-Type"), "status %d", s.Status)
	event, err := s.TryNext()
	require.NoError(s.tb, err)
	return event
}

// TryNext is like Next, but returns an error if the stream ends.
func (s *Stream) TryNext() (event Event, err error) {
	var data []string
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return Event{}, err
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		switch {
		case name == "id":
			event.ID = value
		case name == "data":
			data = append(data, value)
		case line == "\n" && (data != nil || event.ID != ""):
			event.Data = strings.Join(data, "\n")
			s.Events, s.Body = append(s.Events, event), event.Data
			return event, nil
		}
	}
}

// Finish reads the response to its end.
func (s *Stream) Finish() *Reply {
	if s.Err != nil {
		return &s.Reply
	}
	defer s.Close()
	if s.Header.Get("Content-Type") != "text/event-stream" {
		body, err := io.ReadAll(s.lines)
		s.Body, s.Err = string(body), err
		return &s.Reply
	}
	for s.Err == nil {
		_, s.Err = s.TryNext()
	}
	if errors.Is(s.Err, io.EOF) {
		s.Err = nil
	}
	return &s.Reply
}

// Close disconnects.
func (s *Stream) Close() { _ = s.body.Close() }
