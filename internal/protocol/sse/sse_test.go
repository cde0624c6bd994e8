package sse

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// readAll returns whole events, and the error that ended the stream.
func readAll(src io.Reader, limit int) (events []Event, err error) {
	for reader := NewReader(src, limit); ; {
		event, err := reader.Next()
		if err != nil {
			return events, err
		}
		if event.Rest != nil {
			rest, err := io.ReadAll(event.Rest)
			if err != nil {
				return events, err
			}
			event.Data, event.Rest = append(event.Data, rest...), nil
		}
		events = append(events, *event)
	}
}

var streams = map[string][]Event{
	"data: a\n\n":                                {{Data: []byte("a")}},
	"\uFEFFdata:a\r\ndata:  b\r\n\r\n":           {{Data: []byte("a\n b")}},
	"data: a\r\rdata\r\r":                        {{Data: []byte("a")}, {Data: []byte{}}},
	": comment\n\n\nother: x\nid: 1\n\n":         {{ID: "1"}},
	"data: a\nevent: e\nretry: 5\nid: x:y\n\n":   {{ID: "x:y", Name: "e", Retry: "5", Data: []byte("a")}},
	"a-name-longer-than-any-field: x\ndata:\n\n": {{Data: []byte{}}},
}

func TestReader(t *testing.T) {
	for stream, want := range streams {
		events, err := readAll(strings.NewReader(stream), 100)
		require.Equal(t, io.EOF, err)
		require.Equal(t, want, events, stream)
	}
	for _, cut := range []string{"data: a", "data: a\n", "id: 1\nda"} {
		_, err := readAll(strings.NewReader(cut), 100)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	_, err := readAll(strings.NewReader("id: "+strings.Repeat("1", maxField+1)+"\n\n"), 100)
	require.ErrorIs(t, err, ErrFieldTooLong)
}

func TestLargeEventIsNotBuffered(t *testing.T) {
	event, err := NewReader(strings.NewReader("data: "+strings.Repeat("a", 1<<20)+"\n\n"), 1000).Next()
	require.NoError(t, err)
	require.LessOrEqual(t, len(event.Data), 1000+maxBuffer)
	rest, err := io.Copy(io.Discard, event.Rest)
	require.NoError(t, err)
	require.Equal(t, 1<<20, len(event.Data)+int(rest))
}

// FuzzReader checks that events do not depend on how the bytes arrive or how much
// is buffered, and that they survive being written again.
func FuzzReader(f *testing.F) {
	for stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		events, err := readAll(strings.NewReader(stream), len(stream))
		trickled, trickledErr := readAll(iotest.OneByteReader(strings.NewReader(stream)), 1)
		require.Equal(t, events, trickled)
		require.Equal(t, err, trickledErr)

		var written bytes.Buffer
		for _, event := range events {
			written.WriteString(KeepAlive)
			require.NoError(t, Write(&written, event))
		}
		again, _ := readAll(&written, len(stream))
		require.Equal(t, events, again)
	})
}

func FuzzWrite(f *testing.F) {
	f.Add("1\n\ndata: x", "a\r\n\r\nid: 2\n")
	f.Fuzz(func(t *testing.T, id, data string) {
		event := Event{ID: id, Data: append([]byte{}, data...)}
		var written bytes.Buffer
		require.NoError(t, Write(&written, event))
		require.Equal(t, written.Len(), Size(event))
		if events, err := readAll(&written, len(data)); !errors.Is(err, ErrFieldTooLong) {
			require.Len(t, events, 1, "no content can start another event")
			require.Equal(t, strings.ReplaceAll(data, "\r", " "), string(events[0].Data))
		}
	})
}
