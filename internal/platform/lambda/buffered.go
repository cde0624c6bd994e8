package lambda

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"

	"example.com/breakwater/internal/platform"
)

// buffered is a response that leaves in one piece. Flushing it does nothing.
type buffered struct {
	door   door
	header http.Header
	status int
	body   bytes.Buffer
	// encoded is the size of the body as a JSON string.
	encoded int
	// text is how much of the body is known to be UTF-8. If the rest is not, all goes in base64.
	text     int
	overflow error
	// refused is set once a write has been too much. What room is left is then for saying so.
	refused bool
}

func newBuffered(d door) *buffered { return &buffered{door: d, header: http.Header{}} }

func (b *buffered) Header() http.Header { return b.header }

func (b *buffered) WriteHeader(status int) { b.status = cmp.Or(b.status, status) }

func (b *buffered) Flush() {}

func (b *buffered) Write(p []byte) (int, error) {
	const envelope, reserve = 8 << 10, 32 << 10 // the status and the headers count too
	b.WriteHeader(http.StatusOK)
	b.body.Write(p)
	b.encoded += encodedSize(p)
	size, room := b.encoded, b.door.size-envelope
	if b.binary() {
		size = base64.StdEncoding.EncodedLen(b.body.Len())
	}
	if size > room || !b.refused && size > room-reserve {
		b.overflow, b.refused = &platform.TooLarge{FrontEnd: b.door.name, Limit: b.door.size}, true
		return 0, b.overflow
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

// encodedSize errs on the large side for rare characters.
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

// payload returns the response as its door takes it.
func (b *buffered) payload() (io.Reader, error) {
	if b.overflow != nil {
		b.fail(http.StatusBadGateway, "the response is too large: "+b.overflow.Error())
	}
	b.WriteHeader(http.StatusOK)
	b.header.Del("Content-Length") // the door sets its own
	body, binary := b.body.String(), !utf8.Valid(b.body.Bytes())
	if binary {
		body = base64.StdEncoding.EncodeToString(b.body.Bytes())
	}
	joined, cookies := flatten(b.header)
	described := fmt.Sprintf("%d %s", b.status, http.StatusText(b.status))
	switch b.door.format {
	case formatV2:
		return encode(events.APIGatewayV2HTTPResponse{StatusCode: b.status, Headers: joined, Cookies: cookies, Body: body, IsBase64Encoded: binary})
	case formatALB:
		return encode(events.ALBTargetGroupResponse{StatusCode: b.status, StatusDescription: described, Headers: joined, Body: body, IsBase64Encoded: binary})
	case formatALBMultiValue:
		return encode(events.ALBTargetGroupResponse{StatusCode: b.status, StatusDescription: described, MultiValueHeaders: b.header, Body: body, IsBase64Encoded: binary})
	default:
		return encode(events.APIGatewayProxyResponse{StatusCode: b.status, MultiValueHeaders: b.header, Body: body, IsBase64Encoded: binary})
	}
}

func encode[T events.APIGatewayProxyResponse | events.APIGatewayV2HTTPResponse | events.ALBTargetGroupResponse](response T) (io.Reader, error) {
	var payload bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false)
	return &payload, encoder.Encode(response)
}

// flatten joins repeated headers, for the doors that take only one of each. Cookies cannot be joined.
func flatten(header http.Header) (joined map[string]string, cookies []string) {
	joined = make(map[string]string, len(header))
	for name, values := range header {
		if name != "Set-Cookie" {
			joined[name] = strings.Join(values, ", ")
		}
	}
	return joined, header["Set-Cookie"]
}
