package demo

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/server"
)

// flaky is an echo server that fails when it is told to.
type flaky struct{ current atomic.Pointer[http.Handler] }

func (f *flaky) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*f.current.Load()).ServeHTTP(w, r)
}

// routes adds the server and its switches.
func (f *flaky) routes(mux *http.ServeMux) {
	f.mend()
	mux.Handle("/flaky", f)
	toggle := func(pattern, says string, change func()) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			change()
			_, _ = io.WriteString(w, says+"\n")
		})
	}
	toggle("POST /break", "flaky now drops every connection.", func() {
		f.become(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	})
	toggle("POST /hang", "flaky now answers nothing.", func() {
		f.become(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // or it would not notice the gateway giving up
			<-r.Context().Done()
		})
	})
	toggle("POST /mend", "flaky has restarted, and has forgotten its sessions.", f.mend)
}

func (f *flaky) mend() { f.become(newEcho(server.WithStateful(true)).ServeHTTP) }

func (f *flaky) become(behave http.HandlerFunc) { f.current.Store(new(http.Handler(behave))) }
