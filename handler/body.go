package handler

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

const (
	bodyStall = 10 * time.Second
	bodyTime  = time.Minute
)

var (
	errBodyTooLarge = &call.Refusal{
		Status:  http.StatusRequestEntityTooLarge,
		Message: fmt.Sprintf("the request body is larger than %d MiB", wire.MaxBody>>20),
	}
	errBodyTooSlow = &call.Refusal{
		Status:  http.StatusRequestTimeout,
		Message: fmt.Sprintf("the request body came too slowly: it may stall for %v, and take %v in all", bodyStall, bodyTime),
	}
	errBodyCut     = &call.Refusal{Status: http.StatusBadRequest, Message: "the request body ended early or is malformed"}
	errBodyEncoded = &call.Refusal{Status: http.StatusBadRequest, Message: "the request body must not have a Content-Encoding"}
)

// noMemory is the error for a body that was read and discarded, because there was no memory for it.
type noMemory struct {
	// envelope is zero unless the body was one message.
	envelope wire.Message
}

func (*noMemory) Error() string { return memory.ErrNoMemory.Error() }

// readBody reads a request body within the limits on its size and pace. For a large one it takes memory from the account in ctx.
func readBody(ctx context.Context, control *http.ResponseController, r *http.Request) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, errBodyEncoded
	}
	if r.ContentLength > wire.MaxBody {
		return nil, errBodyTooLarge
	}
	paced := &pacedReader{body: r.Body, control: control, deadline: time.Now().Add(bodyTime)}
	// Content-Length is not trusted until the body has shown that it is large.
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), memory.Small)+bytes.MinRead))
	_, err := buf.ReadFrom(io.LimitReader(paced, memory.Small+1))
	body := buf.Bytes()
	if err == nil && len(body) > memory.Small {
		body, err = readLargeBody(ctx, body, paced, int(r.ContentLength))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errBodyTooSlow
	case is[*noMemory](err):
		return nil, err
	case err != nil:
		return nil, errBodyCut
	case len(body) > wire.MaxBody:
		return nil, errBodyTooLarge
	}
	_ = control.SetReadDeadline(time.Time{}) // the deadline would end a long call
	return bytes.TrimPrefix(body, byteOrderMark), nil
}

var byteOrderMark = []byte("\uFEFF")

// readLargeBody returns a body of which start has been read. length is -1 if it is not known.
func readLargeBody(ctx context.Context, start []byte, paced *pacedReader, length int) (body []byte, err error) {
	account, rest := memory.Of(ctx), io.LimitReader(paced, int64(wire.MaxBody+1-len(start)))
	reserved := &reservation{paced: paced, take: account.TakeForRequest}
	if wire.InspectHead(start).Kind == wire.Response { // it must not queue behind the call that has asked for it
		reserved.take = account.Take
	}
	if length < len(start) {
		body, err = reserved.readInSteps(ctx, start, rest)
		account.Give(reserved.taken - min(memory.Cost(len(body)), reserved.taken))
	} else {
		body, err = reserved.readAtOnce(ctx, start, rest, length)
	}
	if errors.Is(err, memory.ErrNoMemory) { // only an error with the request's id tells the client what has become of it
		var envelope wire.Envelope
		_, _ = envelope.Write(bytes.TrimPrefix(body, byteOrderMark))
		account.Give(reserved.taken)
		_, err := io.Copy(&envelope, rest)
		return nil, cmp.Or(err, error(&noMemory{envelope.Message()}))
	}
	return body, err
}

// reservation is the memory that has been taken for a body.
type reservation struct {
	paced  *pacedReader
	take   func(context.Context, int) error
	taken  int
	waited time.Duration
}

// growTo takes the memory for a body of the given size. All its waits together last for at most memory.RequestWait.
func (r *reservation) growTo(ctx context.Context, size int) error {
	ctx, cancel := context.WithTimeout(ctx, memory.RequestWait-r.waited)
	defer cancel()
	_ = r.paced.control.SetReadDeadline(time.Time{}) // the wait is not the client's fault
	began := time.Now()
	err := r.take(ctx, memory.Cost(size)-r.taken)
	waited := time.Since(began)
	r.waited, r.paced.deadline = r.waited+waited, r.paced.deadline.Add(waited)
	if err == nil {
		r.taken = memory.Cost(size)
	}
	return err
}

// readAtOnce reads a body whose length is known. If there is no memory for it, it returns start.
func (r *reservation) readAtOnce(ctx context.Context, start []byte, rest io.Reader, length int) ([]byte, error) {
	if err := r.growTo(ctx, length); err != nil {
		return start, err
	}
	body := append(make([]byte, 0, length), start...)[:length]
	_, err := io.ReadFull(rest, body[len(start):])
	return body, err
}

// readInSteps reads a body whose length is not known, and doubles its memory whenever that is full. With an error, it returns what it has read.
func (r *reservation) readInSteps(ctx context.Context, body []byte, rest io.Reader) ([]byte, error) {
	for len(body) <= wire.MaxBody {
		size := min(2*len(body), wire.MaxBody+1)
		if err := r.growTo(ctx, size); err != nil {
			return body, err
		}
		grown := bytes.NewBuffer(append(make([]byte, 0, size+bytes.MinRead), body...))
		_, err := grown.ReadFrom(io.LimitReader(rest, int64(size-len(body))))
		body = grown.Bytes()
		if err != nil || len(body) < size {
			return body, err
		}
	}
	return body, nil
}

type pacedReader struct {
	body     io.Reader
	control  *http.ResponseController
	deadline time.Time
}

func (p *pacedReader) Read(b []byte) (int, error) {
	// Where there are no deadlines, as on Lambda, the body has already arrived.
	_ = p.control.SetReadDeadline(time.Now().Add(min(bodyStall, time.Until(p.deadline))))
	return p.body.Read(b)
}
