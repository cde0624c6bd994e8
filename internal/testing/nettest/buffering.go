package nettest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
)

// Buffering makes a reverse proxy read each whole request before forwarding it. Otherwise the proxy may still
// be reading when net/http closes the body for the first flush, and then cuts its own response short.
func Buffering(proxy *httputil.ReverseProxy) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}
