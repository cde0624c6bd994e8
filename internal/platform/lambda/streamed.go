package lambda

import (
	"bufio"
	"cmp"
	"io"
	"net/http"

	"github.com/aws/aws-lambda-go/events"
)

// streamed is a response that is sent as it is flushed.
type streamed struct {
	response
	// begun receives the payload once its status and headers are final.
	begun   chan io.Reader
	pipe    *io.PipeWriter // nil until then
	body    *bufio.Writer
	written int
}

func newStreamed(front frontEnd) *streamed {
	return &streamed{response: response{frontEnd: front, header: http.Header{}}, begun: make(chan io.Reader, 1)}
}

func (s *streamed) Write(p []byte) (int, error) {
	const reserve = 16 << 10
	if err := s.checkSize(s.written+len(p), reserve); err != nil || len(p) == 0 {
		return 0, err
	}
	s.written += len(p)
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
	if s.frontEnd.format == formatV2 {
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
	if s.pipe == nil { // nothing was written
		s.header.Set("Content-Length", "0") // a function URL would wait for a body
		s.begin()
	}
	_ = s.pipe.CloseWithError(cmp.Or(err, s.body.Flush())) // closing a pipe never fails
}
