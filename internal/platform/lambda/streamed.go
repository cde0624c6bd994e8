package lambda

import (
	"bufio"
	"cmp"
	"io"
	"net/http"

	"github.com/aws/aws-lambda-go/events"

	"example.com/breakwater/internal/platform"
)

// streamed is a response that leaves as it is flushed.
type streamed struct {
	door   door
	header http.Header
	status int
	// begun gets the payload once its status and headers are settled.
	begun chan io.Reader
	pipe  *io.PipeWriter // nil until then
	body  *bufio.Writer
	room  int
	// refused is set once a write has been too much. What room is left is then for saying so.
	refused bool
}

func newStreamed(d door) *streamed {
	return &streamed{door: d, header: http.Header{}, begun: make(chan io.Reader, 1), room: d.size}
}

func (s *streamed) Header() http.Header { return s.header }

func (s *streamed) WriteHeader(status int) { s.status = cmp.Or(s.status, status) }

func (s *streamed) Write(p []byte) (int, error) {
	const reserve = 16 << 10
	if len(p) > s.room || !s.refused && len(p) > s.room-reserve {
		s.refused = true
		return 0, &platform.TooLarge{FrontEnd: s.door.name, Limit: s.door.size}
	}
	if len(p) == 0 {
		return 0, nil
	}
	s.room -= len(p)
	s.begin()
	return s.body.Write(p)
}

// FlushError is what http.ResponseController calls.
func (s *streamed) FlushError() error {
	if s.pipe == nil {
		return nil // the body may yet be empty, which the headers have to say
	}
	return s.body.Flush()
}

func (s *streamed) begin() {
	if s.pipe != nil {
		return
	}
	s.WriteHeader(http.StatusOK)
	reader, writer := io.Pipe()
	s.pipe, s.body = writer, bufio.NewWriter(writer)
	if s.door.format == formatV2 {
		joined, cookies := flatten(s.header)
		s.begun <- &events.LambdaFunctionURLStreamingResponse{StatusCode: s.status, Headers: joined, Cookies: cookies, Body: reader}
	} else {
		s.begun <- &events.APIGatewayProxyStreamingResponse{StatusCode: s.status, MultiValueHeaders: s.header.Clone(), Body: reader}
	}
}

// end finishes the response, or with an error aborts it.
func (s *streamed) end(err error) {
	if s.pipe == nil && err != nil {
		s.status, s.header = 0, http.Header{}
		http.Error(s, failedUnexpectedly, http.StatusInternalServerError)
		err = nil
	}
	if s.pipe == nil {
		s.header.Set("Content-Length", "0") // a function URL would wait for a body
		s.begin()
	}
	_ = s.pipe.CloseWithError(cmp.Or(err, s.body.Flush())) // it never fails
}
