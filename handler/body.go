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

// noRoom is the error for a body that has been read past, because there was no memory for it.
type noRoom struct {
	// envelope is zero unless the body was one message.
	envelope wire.Message
}

func (*noRoom) Error() string { return memory.ErrNoRoom.Error() }

// readBody reads a request body within the limits on its size and pace. For a large one it takes room from the account in ctx.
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
	case is[*noRoom](err):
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

// readLargeBody returns a body of which start has been read. length is -1 if it is not known, and room is then taken for the largest.
func readLargeBody(ctx context.Context, start []byte, paced *pacedReader, length int) ([]byte, error) {
	account, rest := memory.Of(ctx), io.LimitReader(paced, int64(wire.MaxBody+1-len(start)))
	room := memory.RoomFor(wire.MaxBody)
	if length >= len(start) {
		room = memory.RoomFor(length)
	}
	_ = paced.control.SetReadDeadline(time.Time{}) // the wait is not the client's fault
	began := time.Now()
	err := account.TakeForRequest(ctx, room)
	paced.deadline = paced.deadline.Add(time.Since(began))
	if err != nil { // only an error with the request's id tells the client that nothing has run
		var envelope wire.Envelope
		_, err := io.Copy(&envelope, io.MultiReader(bytes.NewReader(bytes.TrimPrefix(start, byteOrderMark)), rest))
		return nil, cmp.Or(err, error(&noRoom{envelope.Message()}))
	}
	if length < len(start) {
		body, err := io.ReadAll(io.MultiReader(bytes.NewReader(start), rest))
		account.Give(room - min(memory.RoomFor(len(body)), room))
		return body, err
	}
	body := append(make([]byte, 0, length), start...)[:length]
	_, err = io.ReadFull(rest, body[len(start):])
	return body, err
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
