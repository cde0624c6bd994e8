// Command benchserver is what the benchmarks run beside the gateway: an upstream
// that does next to nothing, or the plain proxy that the gateway is compared with.
//
//	benchserver upstream
//	benchserver proxy URL
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

func main() {
	var handler http.Handler = http.HandlerFunc(upstream)
	if len(os.Args) == 3 && os.Args[1] == "proxy" {
		target, err := url.Parse(os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		proxy := &httputil.ReverseProxy{
			Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport:  &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
			BufferPool: new(buffers),
		}
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Otherwise the server closes the request's body under the transport, which now and then cuts a large response.
			_ = http.NewResponseController(w).EnableFullDuplex()
			proxy.ServeHTTP(w, r)
		})
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, handler)) //nolint:gosec // only the benchmark connects
}

func upstream(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	id, result := gjson.GetBytes(body, "id").Raw, `{"content":[{"type":"text","text":"done"}]}`
	method, head := gjson.GetBytes(body, "method").Str, body[:min(len(body), 150)]
	switch {
	case r.URL.Path == "/hang", r.URL.Path == "/hang-on-ping" && method == "ping":
		<-r.Context().Done()
		return
	case method == "initialize" && r.URL.Path == "/modern":
		http.Error(w, "this server has no sessions", http.StatusBadRequest)
		return
	case method == "server/discover" && r.URL.Path == "/modern":
		result = `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`
	case r.Method == http.MethodGet, method == "subscriptions/listen":
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{}}`+"\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	case method == "tools/call" && bytes.Contains(head, []byte(`"hang"`)):
		<-r.Context().Done()
		return
	case method == "tools/call" && bytes.Contains(head, []byte(`"fail"`)):
		http.Error(w, "it failed", http.StatusInternalServerError)
		return
	case method == "tools/list" && r.URL.Path == "/fifty-tools":
		result = fiftyTools
	case method == "tools/call" && bytes.Contains(head, []byte("-kib-")):
		writeLargeResult(w, id, gjson.GetBytes(body, "params.name").Str)
		return
	case method == "tools/list":
		result = `{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`
	case id == "":
		w.WriteHeader(http.StatusAccepted)
		return
	case method == "initialize":
		w.Header().Set("Mcp-Session-Id", rand.Text())
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"benchserver","version":"1"}}`
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":`+id+`,"result":`+result+`}`)
}

// fiftyTools is a listing whose tools are of a usual size.
var fiftyTools = func() string {
	tools := make([]string, 50)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool%d","description":%q,"inputSchema":{"type":"object"}}`, i, strings.Repeat("word ", 80))
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]}`
}()

// prose is 64 KiB of the text of a JSON string, with an escape in each line.
var prose = bytes.Repeat([]byte(`The quick brown fox jumps over the lazy dog, again and again. \n`), 1024)

// writeLargeResult answers a tool such as 1024-kib-json or 1024-kib-sse.
func writeLargeResult(w http.ResponseWriter, id, tool string) {
	size, form, _ := strings.Cut(tool, "-kib-")
	kib, _ := strconv.Atoi(size)
	head, tail := `{"jsonrpc":"2.0","id":`+id+`,"result":{"content":[{"type":"text","text":"done`, `"}]}}`
	if form == "sse" {
		w.Header().Set("Content-Type", "text/event-stream")
		head, tail = "data: "+head, tail+"\n\n"
	} else {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(head)+kib<<10+len(tail)))
	}
	_, _ = io.WriteString(w, head)
	for ; kib > 0; kib -= 64 {
		_, _ = w.Write(prose[:min(kib, 64)<<10])
	}
	_, _ = io.WriteString(w, tail)
}

// buffers is a pool that saves the proxy 32 KiB of garbage on each call.
type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[bufferSize]byte)(buf)) }
