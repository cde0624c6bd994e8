package demo

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/server"
)

// addFlaky adds an echo server at /flaky, and the routes that make it fail and recover.
func addFlaky(mux *http.ServeMux) {
	var current atomic.Pointer[http.HandlerFunc]
	use := func(handler http.HandlerFunc) { current.Store(&handler) }
	restart := func() { use(newEcho(server.WithStateful(true)).ServeHTTP) }
	restart()
	mux.HandleFunc("/flaky", func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) })
	control := func(pattern, reply string, change func()) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			change()
			_, _ = io.WriteString(w, reply+"\n")
		})
	}
	control("POST /break", "flaky now drops every connection.", func() {
		use(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	})
	control("POST /hang", "flaky now answers nothing.", func() {
		use(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // net/http notices a disconnect only after the body is read
			<-r.Context().Done()
		})
	})
	control("POST /mend", "flaky has restarted, and has forgotten its sessions.", restart)
}
