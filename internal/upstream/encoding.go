package upstream

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
)

// decompressors has the encodings that the official clients read. The gateway asks for none, but some servers compress all the same.
var decompressors = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    gunzip,
	"x-gzip":  gunzip,
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"br":      func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }, //nolint:unparam // the others can fail
}

func gunzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

// Decompress returns a response's body without its compression, and its length or -1. Every limit
// on size applies to what it returns. It may wait for the body's first bytes.
func Decompress(res *http.Response) (_ io.Reader, length int64, err error) {
	encoding := strings.ToLower(strings.TrimSpace(res.Header.Get("Content-Encoding")))
	decompress := decompressors[encoding]
	if decompress == nil { // servers also put "identity", "none" or a charset there
		return res.Body, res.ContentLength, nil
	}
	body, err := decompress(res.Body)
	if err != nil {
		return nil, 0, fmt.Errorf("decompress %s: %w", encoding, err)
	}
	return body, -1, nil
}
