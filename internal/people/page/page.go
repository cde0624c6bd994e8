// Package page renders the pages that people see when they sign in and connect their accounts.
// They have no script, cannot be framed, and show every value as text.
package page

import (
	"bytes"
	_ "embed"
	"html/template"
	"net/http"
	"sync"

	"example.com/breakwater/internal/theme"
)

var (
	//go:embed layout.html
	layout string
	//go:embed page.css
	ownStyle string
)

// Template is a page that shows a T.
type Template[T any] struct{ parsed func() *template.Template }

// New returns the page whose HTML defines the templates "title" and "main". It is parsed when it is first shown.
func New[T any](html string) Template[T] {
	return Template[T]{sync.OnceValue(func() *template.Template {
		//nolint:gosec // all three are the program's own
		t := template.New("layout").Funcs(template.FuncMap{
			"style": func() template.CSS { return template.CSS(theme.Style + ownStyle) },
			"logo":  func() template.HTML { return theme.Logo },
			"icon":  func() template.HTML { return theme.Icon },
		})
		return template.Must(template.Must(t.Parse(layout)).Parse(html))
	})}
}

// policy has no form-action, since browsers would also apply that to the redirect which answers a form.
var policy = sync.OnceValue(func() string {
	return "default-src 'none'; style-src " + theme.Source(theme.Style+ownStyle) + "; img-src data:; base-uri 'none'; frame-ancestors 'none'"
})

// Show answers with the page.
func (t Template[T]) Show(w http.ResponseWriter, status int, view T) error {
	var html bytes.Buffer
	if err := t.parsed().Execute(&html, view); err != nil {
		return err
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy())
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin") // with no-referrer, a form's Origin would be null
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // an error means that the browser has disconnected
	return nil
}

// Redirect sends the browser on with a GET.
func Redirect(w http.ResponseWriter, address string) {
	w.Header().Set("Location", address)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(http.StatusSeeOther)
}
