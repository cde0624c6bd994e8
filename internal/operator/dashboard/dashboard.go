// Package dashboard serves the page at /ui. It only displays what the gateway's other routes say.
package dashboard

import (
	"embed"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"example.com/breakwater/internal/theme"
)

//go:embed page.html page.css script views
var files embed.FS

func read(name string) string {
	data, _ := files.ReadFile(name) // the file is embedded
	return string(data)
}

// mainScript starts the page, and so comes after all that it uses.
const mainScript = "script/app.js"

// joinScripts returns all scripts as one module.
func joinScripts() string {
	names, _ := fs.Glob(files, "*/*.js") // the pattern is valid
	var all strings.Builder
	for _, name := range names {
		if name != mainScript {
			all.WriteString(read(name))
		}
	}
	return all.String() + read(mainScript)
}

// assemble inlines all files into one page, so that it works under any path prefix and costs one Lambda invocation.
var assemble = sync.OnceValues(func() (page, policy string) {
	style, script := theme.Style+read("page.css"), joinScripts()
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
