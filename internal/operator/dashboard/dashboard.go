// Package dashboard serves the page at /ui. It only displays what the gateway's other routes say.
package dashboard

import (
	"embed"
	"io"
	"net/http"
	"strings"
	"sync"

	"example.com/breakwater/internal/theme"
)

//go:embed page.html page.css *.js
var files embed.FS

func read(name string) string {
	data, _ := files.ReadFile(name) // the file is embedded
	return string(data)
}

// assemble inlines all files into one page, so that it works under any path prefix and costs one Lambda invocation.
var assemble = sync.OnceValues(func() (page, policy string) {
	style, script := theme.Style+read("page.css"), read("dom.js")+read("charts.js")+read("views.js")+read("app.js")
	page = strings.NewReplacer("<!-- icon -->", theme.Icon, "<!-- logo -->", theme.Logo, "</style>", style+"</style>", "</script>", script+"</script>").Replace(read("page.html"))
	return page, "default-src 'none'; script-src " + theme.Source(script) + "; style-src " + theme.Source(style) + "; connect-src 'self'; img-src data:; " +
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
	_, _ = io.WriteString(w, page) // an error means that the browser has disconnected
}
