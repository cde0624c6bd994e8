package upstream

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
)

// decompressors has the encodings that the official clients read. The gateway asks for none, but some servers compress all the same.
var decompressors = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    gunzip,
	"x-gzip":  gunzip,
	"deflate": inflate,
	"br":      func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }, //nolint:unparam // the others can fail
}

func gunzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

// inflate reads "deflate" with the zlib header that it should have, or without.
func inflate(r io.Reader) (io.Reader, error) {
	const methodBits, zlibMethod = 0x0f, 8 // RFC 1950, 2.2
	buffered := bufio.NewReader(r)
	if first, err := buffered.Peek(1); err == nil && first[0]&methodBits != zlibMethod {
		return flate.NewReader(buffered), nil
	}
	return zlib.NewReader(buffered)
}

// maxEncodings bounds how many times a body is decompressed, as when a server and its proxy have both compressed it.
const maxEncodings = 3

// Decompress returns a response's body without its compression, and its length or -1. Every limit
// on size applies to what it returns. It may wait for the body's first bytes.
func Decompress(res *http.Response) (_ io.Reader, length int64, err error) {
	body, length := io.Reader(res.Body), res.ContentLength
	if len(res.Header["Content-Encoding"]) == 0 {
		return body, length, nil
	}
	encodings := strings.SplitN(strings.ToLower(strings.Join(res.Header["Content-Encoding"], ",")), ",", maxEncodings)
	for _, encoding := range slices.Backward(encodings) {
		decompress := decompressors[strings.TrimSpace(encoding)]
		if decompress == nil { // servers also put "identity", "none" or a charset there
			continue
		}
		if body, err = decompress(body); err != nil {
			return nil, 0, fmt.Errorf("decompress %s: %w", encoding, err)
		}
		length = -1
	}
	return body, length, nil
}
