package page

import (
	"errors"
	"html/template"
	"log/slog"
	"net/http"

	"example.com/breakwater/internal/fleet"
)

// Problem is an error that is shown to a person as a page.
type Problem struct {
	Status int
	// Title says what has happened, and Advice what to do, both in everyday words.
	Title, Advice string
	// Detail is for whoever runs the gateway or makes the client. It may be "".
	Detail string
	// Next may be zero.
	Next Link
}

func (p *Problem) Error() string { return p.Title }

// Link is a button that leads to an address which the gateway has checked.
type Link struct{ Label, Address string }

// Href allows an application's own scheme, which the template would otherwise remove.
func (l Link) Href() template.URL { return template.URL(l.Address) } //nolint:gosec // see Link

var problemPage = New[*Problem](`
{{define "title"}}{{.Title}}{{end}}
{{define "main"}}
<section class="card">
  <h2>{{.Title}}</h2>
  <p>{{.Advice}}</p>
  {{with .Detail}}<p class="muted small">Details: {{.}}</p>{{end}}
  {{if .Next.Address}}<p class="line"><a class="button primary" href="{{.Next.Href}}">{{.Next.Label}}</a></p>{{end}}
</section>
{{end}}`)

// Handler serves a page, or returns the error to show in its place.
type Handler func(http.ResponseWriter, *http.Request) error

// Serve returns an http.HandlerFunc that shows the handler's errors.
func Serve(log *slog.Logger, serve Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			problem := problemFor(log, err)
			_ = problemPage.Show(w, problem.Status, problem) // it shows only strings
		}
	}
}

func problemFor(log *slog.Logger, err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if errors.Is(err, fleet.ErrStoreUnavailable) {
		return &Problem{
			Status: http.StatusServiceUnavailable, Title: "This is not possible at the moment",
			Advice: "Please try again in a minute.", Detail: fleet.ErrStoreUnavailable.Error(),
		}
	}
	log.Error("a page failed unexpectedly", "error", err)
	return &Problem{Status: http.StatusInternalServerError, Title: "Something went wrong", Advice: "Please tell whoever runs this gateway. Its log has the cause."}
}
