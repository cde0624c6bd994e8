package sse

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// KeepAlive is a comment, which clients ignore but which resets idle timers. It has no
// blank line after it, since some clients read a blank line as an empty event.
const KeepAlive = ": keep-alive\n"

// Write sends the event, and reads its Rest to the end. No content can break
// out of its field: a line break in the data starts another data line, and one
// in any other field is dropped.
func Write(w io.Writer, e Event) error {
	out := &lineWriter{w: w}
	out.field("event", e.Name)
	out.field("id", e.ID)
	out.field("retry", e.Retry)
	if e.Data != nil {
		out.text("data: ")
		const pieceSize = 128 << 10 // a piece is searched twice and then sent, so it should fit the CPU's cache
		for piece := range slices.Chunk(e.Data, pieceSize) {
			_, _ = out.Write(piece) // out keeps the error
		}
		if e.Rest != nil {
			if _, err := io.Copy(out, e.Rest); err != nil {
				return err
			}
		}
		out.text("\n")
	}
	out.text("\n")
	return out.err
}

// Size returns the number of bytes that Write sends for an event without a Rest.
func Size(e Event) int {
	var n counter
	_ = Write(&n, e) // a counter does not fail
	return int(n)
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func (c *counter) WriteString(s string) (int, error) {
	*c += counter(len(s))
	return len(s), nil
}

// lineWriter writes an event's lines and remembers the first error.
type lineWriter struct {
	w   io.Writer
	err error
}

var dropLineBreaks = strings.NewReplacer("\r", "", "\n", "")

func (l *lineWriter) field(name, value string) {
	if value != "" {
		l.text(name + ": " + dropLineBreaks.Replace(value) + "\n")
	}
}

func (l *lineWriter) text(s string) {
	if l.err == nil {
		_, l.err = io.WriteString(l.w, s)
	}
}

// Write continues a data field.
func (l *lineWriter) Write(data []byte) (int, error) {
	if bytes.IndexByte(data, '\r') >= 0 {
		// A stream cannot carry CR. In JSON it is only ever white space.
		data = bytes.ReplaceAll(data, []byte("\r"), []byte(" "))
	}
	for rest, more := data, true; more && l.err == nil; {
		var line []byte
		line, rest, more = bytes.Cut(rest, newline)
		_, l.err = l.w.Write(line)
		if more {
			l.text("\ndata: ")
		}
	}
	if l.err != nil {
		return 0, l.err
	}
	return len(data), nil
}
