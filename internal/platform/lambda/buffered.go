package lambda

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
)

// buffered is a response that is sent in one piece. Flushing it does nothing.
type buffered struct {
	response
	body bytes.Buffer
	// encoded is the size of the body as a JSON string.
	encoded int
	// text is how much of the body is known to be UTF-8. If the rest is not, the whole body is sent in base64.
	text     int
	overflow error
}

func newBuffered(front frontEnd) *buffered {
	return &buffered{response: response{frontEnd: front, header: http.Header{}}}
}

func (b *buffered) Flush() {}

func (b *buffered) Write(p []byte) (int, error) {
	const envelope, reserve = 8 << 10, 32 << 10 // the status and the headers count too
	b.WriteHeader(http.StatusOK)
	b.body.Write(p)
	b.encoded += encodedSize(p)
	size := b.encoded
	if b.binary() {
		size = base64.StdEncoding.EncodedLen(b.body.Len())
	}
	if err := b.checkSize(envelope+size, reserve); err != nil {
		b.overflow = err
		return 0, err
	}
	return len(p), nil
}

// binary reports whether the body so far is not UTF-8, whatever follows.
func (b *buffered) binary() bool {
	for rest := b.body.Bytes()[b.text:]; utf8.FullRune(rest); {
		c, size := utf8.DecodeRune(rest)
		if c == utf8.RuneError && size == 1 {
			return true
		}
		rest, b.text = rest[size:], b.text+size
	}
	return false
}

// encodedSize returns the size of p in a JSON string. It overestimates for rare characters.
func encodedSize(p []byte) int {
	size := len(p)
	for _, c := range p {
		switch {
		case c == '"', c == '\\', c == '\n':
			size++
		case c < ' ':
			size += 5
		}
	}
	return size + 3*(bytes.Count(p, []byte("\u2028"))+bytes.Count(p, []byte("\u2029")))
}

// Rewind implements platform.Rewinder.
func (b *buffered) Rewind(keep int) {
	b.body.Truncate(keep)
	b.encoded, b.text, b.overflow = encodedSize(b.body.Bytes()), min(b.text, keep), nil
	if keep == 0 {
		b.status = 0
		b.header.Del("Content-Length")
	}
}

// fail replaces the response with an error.
func (b *buffered) fail(status int, message string) {
	b.Rewind(0)
	http.Error(b, message, status)
}

// payload returns the response in its front end's format.
func (b *buffered) payload() (io.Reader, error) {
	if b.overflow != nil {
		b.fail(http.StatusBadGateway, "the response is too large: "+b.overflow.Error())
	}
	b.WriteHeader(http.StatusOK)
	b.header.Del("Content-Length") // the front end sets its own
	body, binary := b.body.String(), !utf8.Valid(b.body.Bytes())
	if binary {
		body = base64.StdEncoding.EncodeToString(b.body.Bytes())
	}
	joined, cookies := flatten(b.header)
	switch b.frontEnd.format {
	case formatV2:
		return encode(events.APIGatewayV2HTTPResponse{StatusCode: b.status, Headers: joined, Cookies: cookies, Body: body, IsBase64Encoded: binary})
	case formatALB, formatALBMultiValue:
		alb := events.ALBTargetGroupResponse{StatusCode: b.status, Headers: joined, Body: body, IsBase64Encoded: binary}
		alb.StatusDescription = fmt.Sprintf("%d %s", b.status, http.StatusText(b.status))
		if b.frontEnd.format == formatALBMultiValue {
			alb.Headers, alb.MultiValueHeaders = nil, b.header
		} else if len(cookies) > 0 { // this format has room for one, so handlers set first the cookie that matters most
			alb.Headers["Set-Cookie"] = cookies[0]
		}
		return encode(alb)
	default:
		return encode(events.APIGatewayProxyResponse{StatusCode: b.status, MultiValueHeaders: b.header, Body: body, IsBase64Encoded: binary})
	}
}

func encode(event any) (io.Reader, error) {
	var payload bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false)
	return &payload, encoder.Encode(event)
}
