// Package dashboard serves the page at /ui. It only displays what the gateway's other routes say.
package dashboard

import (
	"crypto/sha256"
	_ "embed" // the page
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed dom.js
	dom string
	//go:embed charts.js
	charts string
	//go:embed views.js
	views string
	//go:embed app.js
	app string
)

// assemble makes one response of the parts, so that the page works under any prefix and costs one invocation.
var assemble = sync.OnceValues(func() (page, policy string) {
	script := dom + charts + views + app
	source := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	page = strings.NewReplacer("<style></style>", "<style>"+style+"</style>", `<script type="module"></script>`, `<script type="module">`+script+"</script>").Replace(markup)
	return page, "default-src 'none'; script-src " + source(script) + "; style-src " + source(style) + "; connect-src 'self'; img-src data:; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
})

// Serve answers with the page, which holds no data and so needs no token.
func Serve(w http.ResponseWriter, _ *http.Request) {
	page, policy := assemble()
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	_, _ = io.WriteString(w, page) // the browser has left
}
