package handler

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

const (
	bodyStall = 10 * time.Second
	bodyTime  = time.Minute
	// Content-Length is trusted only up to this size. Beyond it, memory is allocated as the bytes arrive.
	bodyFirstBuffer = 64 << 10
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

// readBody reads a request body within the limits on its size and pace.
func readBody(control *http.ResponseController, r *http.Request) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, errBodyEncoded
	}
	if r.ContentLength > wire.MaxBody {
		return nil, errBodyTooLarge
	}
	buf := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), bodyFirstBuffer)+bytes.MinRead))
	paced := &pacedReader{body: r.Body, control: control, deadline: time.Now().Add(bodyTime)}
	_, err := buf.ReadFrom(io.LimitReader(paced, wire.MaxBody+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errBodyTooSlow
	case err != nil:
		return nil, errBodyCut
	case buf.Len() > wire.MaxBody:
		return nil, errBodyTooLarge
	}
	_ = control.SetReadDeadline(time.Time{}) // the deadline would end a long call
	return bytes.TrimPrefix(buf.Bytes(), []byte("\uFEFF")), nil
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
