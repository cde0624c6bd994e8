// Package sse reads and writes server-sent events, of any size, in bounded memory.
package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// ContentType is the media type of an event stream.
const ContentType = "text/event-stream"

const (
	// maxField bounds an event's id, name and retry fields.
	maxField = 4 << 10
	// The read buffer starts small, for the many streams that idle, and grows
	// while reads fill it.
	minBuffer = 1 << 10
	maxBuffer = 64 << 10
	// Large is the size above which an event's data moves to a buffer from Reader.Grow.
	Large = 16 << 10
)

// ErrFieldTooLong reports an id, name or retry field that no real server sends.
var ErrFieldTooLong = errors.New("an event's id, name or retry field is longer than 4 KiB")

// Event is one server-sent event.
type Event struct {
	ID    string
	Name  string
	Retry string
	// Data is nil if the event has no data field, and empty if it has an empty one.
	Data []byte
	// Rest, if not nil, yields the data that follows Data.
	Rest io.Reader
	// RestSize is how much Rest yields, or zero if that is not known.
	RestSize int64
}

// Reader splits a stream into events. It drops comments and unknown fields.
type Reader struct {
	// Grow, if set, moves a large event's data into a buffer for about size bytes.
	// The buffer may be smaller than size only if it holds the Reader's limit plus 64 KiB.
	Grow func(data []byte, size int) ([]byte, error)

	src   io.Reader
	limit int
	buf   []byte
	left  []byte // the unread end of buf
	err   error

	event   *Event
	started bool // a byte-order mark can no longer appear
	inData  bool // in the middle of a data line
	afterCR bool // the last line ended in CR, which an LF may follow
}

// NewReader returns a Reader that buffers about limit bytes of an event's data,
// and leaves the remainder to the event's Rest.
func NewReader(src io.Reader, limit int) *Reader {
	return &Reader{src: src, limit: limit}
}

// Next returns the next event. If it has a Rest, read that to its end before
// calling Next again; fields that follow the data are set only then.
//
// The error is io.EOF if the stream ended between events, and
// io.ErrUnexpectedEOF if it ended inside one.
func (r *Reader) Next() (*Event, error) {
	r.event = new(Event)
	for {
		piece, err := r.nextData()
		if errors.Is(err, errEventEnded) {
			return r.event, nil
		}
		if err != nil {
			return nil, err
		}
		if size := len(r.event.Data) + len(piece); size > Large && size > cap(r.event.Data) && r.Grow != nil {
			if r.event.Data, err = r.Grow(r.event.Data, max(size, 4*cap(r.event.Data))); err != nil {
				return nil, err
			}
		}
		r.event.Data = append(r.event.Data, piece...)
		if len(r.event.Data) > r.limit {
			r.event.Rest = &remainder{reader: r}
			return r.event, nil
		}
	}
}

// Unfinished returns as much of an event as had arrived when Next failed.
func (r *Reader) Unfinished() Event { return *r.event }

// Begins reports whether the first five bytes of a body are those of an event stream.
func Begins(start []byte) bool {
	return slices.ContainsFunc([]string{"data:", "event", "id:", "retry", ":"}, func(field string) bool { return bytes.HasPrefix(start, []byte(field)) })
}

var (
	errEventEnded = errors.New("end of event")
	newline       = []byte("\n")
)

// nextData returns the next piece of the current event's data, and records
// the other fields that come before it. The piece is valid until the next call.
func (r *Reader) nextData() ([]byte, error) {
	for !r.inData {
		name, hasValue, err := r.fieldName()
		switch {
		case err != nil:
			return nil, r.explain(err)
		case name == "" && !hasValue && r.pending():
			return nil, errEventEnded
		case name == "data":
			r.inData = hasValue
			if r.event.Data != nil {
				return newline, nil
			}
			r.event.Data = []byte{}
		case hasValue:
			if err := r.fieldValue(name); err != nil {
				return nil, r.explain(err)
			}
		}
	}
	piece, ended, err := r.linePiece()
	r.inData = !ended
	return piece, r.explain(err)
}

func (r *Reader) pending() bool {
	e := r.event
	return e.Data != nil || e.ID != "" || e.Name != "" || e.Retry != ""
}

func (r *Reader) explain(err error) error {
	if errors.Is(err, io.EOF) && r.pending() {
		return io.ErrUnexpectedEOF
	}
	return err
}

// fieldName reads a line up to its value, or to its end if it has no colon.
func (r *Reader) fieldName() (name string, hasValue bool, err error) {
	var store [16]byte // longer than any name we know, so a truncated name matches none
	read := store[:0]
	for {
		if err := r.fill(); err != nil {
			return "", false, err
		}
		c := r.left[0]
		r.left = r.left[1:]
		if c == ':' || c == '\n' || c == '\r' {
			r.afterCR, hasValue = c == '\r', c == ':'
			break
		}
		if len(read) < len(store) {
			read = append(read, c)
		}
	}
	if !r.started {
		r.started, read = true, bytes.TrimPrefix(read, []byte("\uFEFF"))
	}
	if hasValue && r.fill() == nil && r.left[0] == ' ' {
		r.left = r.left[1:]
	}
	return string(read), hasValue, nil
}

func (r *Reader) fieldValue(name string) error {
	var field *string // nil for a comment or an unknown field
	switch name {
	case "id":
		field = &r.event.ID
	case "event":
		field = &r.event.Name
	case "retry":
		field = &r.event.Retry
	}
	for value := ""; ; {
		piece, ended, err := r.linePiece()
		if err != nil {
			return err
		}
		if field != nil {
			value += string(piece)
			if len(value) > maxField {
				return ErrFieldTooLong
			}
			*field = value
		}
		if ended {
			return nil
		}
	}
}

// linePiece returns as much of the current line as is buffered.
func (r *Reader) linePiece() (piece []byte, ended bool, err error) {
	if err := r.fill(); err != nil {
		return nil, false, err
	}
	piece = r.left
	for _, end := range [...]byte{'\n', '\r'} {
		if i := bytes.IndexByte(piece, end); i >= 0 {
			piece, ended, r.afterCR = piece[:i], true, end == '\r'
		}
	}
	r.left = r.left[len(piece):]
	if ended {
		r.left = r.left[1:]
	}
	return piece, ended, nil
}

// fill makes at least one byte available, past the LF of a CRLF.
func (r *Reader) fill() error {
	for {
		if len(r.left) > 0 && r.afterCR {
			r.afterCR, r.left = false, bytes.TrimPrefix(r.left, newline)
		}
		if len(r.left) > 0 {
			return nil
		}
		if r.err != nil {
			return r.err
		}
		if len(r.buf) == cap(r.buf) && cap(r.buf) < maxBuffer { // the last read has filled the buffer
			r.buf = make([]byte, max(minBuffer, 4*cap(r.buf)))
		}
		var n int
		n, r.err = r.src.Read(r.buf[:cap(r.buf)])
		r.buf = r.buf[:n]
		r.left = r.buf
	}
}

// remainder reads the data of an event that was too large to buffer.
type remainder struct {
	reader *Reader
	piece  []byte
	err    error
}

func (m *remainder) Read(p []byte) (int, error) {
	for len(m.piece) == 0 && m.err == nil {
		m.piece, m.err = m.reader.nextData()
	}
	if errors.Is(m.err, errEventEnded) {
		return 0, io.EOF
	}
	n := copy(p, m.piece)
	m.piece = m.piece[n:]
	return n, m.err
}
