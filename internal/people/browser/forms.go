package browser

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/people/page"
)

const (
	// FormTokenField is the hidden field that every form needs.
	FormTokenField = "form_token"

	formTokenCookie = "form"
	maxFormSize     = 32 << 10
	formReadTimeout = 30 * time.Second
)

// FormToken returns the value for FormTokenField. It equals a cookie, which a page of another site cannot read.
func (s Site) FormToken(w http.ResponseWriter, r *http.Request) string {
	token := s.cookie(r, formTokenCookie)
	if token == "" {
		token = rand.Text()
		s.setCookie(w, r, formTokenCookie, token, 0)
	}
	return token
}

var errForeignForm = &page.Problem{
	Status: http.StatusForbidden, Title: "This form was not accepted",
	Advice: "It did not come from this gateway's own page, or your browser does not keep cookies. Nothing has been changed. Go back, reload the page and try again.",
}

// ReadForm returns a posted form, if it comes from one of the gateway's own pages.
func (s Site) ReadForm(w http.ResponseWriter, r *http.Request) (url.Values, error) {
	if !s.isSameOrigin(r) {
		return nil, errForeignForm
	}
	if err := ParseForm(w, r); err != nil {
		return nil, &page.Problem{Status: http.StatusBadRequest, Title: "This form cannot be read", Advice: "Go back and try again.", Detail: err.Error()}
	}
	token := s.cookie(r, formTokenCookie)
	if token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(r.PostForm.Get(FormTokenField))) != 1 {
		return nil, errForeignForm
	}
	return r.PostForm, nil
}

// LimitBody bounds the size of a request's body, and the wait for it.
func LimitBody(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(formReadTimeout)) // on Lambda the body has arrived already
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
}

// ParseForm calls LimitBody, and then parses the request's form.
func ParseForm(w http.ResponseWriter, r *http.Request) error {
	LimitBody(w, r)
	return r.ParseForm()
}

// isSameOrigin checks the Sec-Fetch-Site and Origin headers. That also stops a page on another port of the same host, which gets the same cookies.
func (s Site) isSameOrigin(r *http.Request) bool {
	var protection http.CrossOriginProtection
	if base, err := url.Parse(s.Base(r)); err == nil {
		_ = protection.AddTrustedOrigin(config.OriginOf(base)) // for a proxy that replaces Host. Without it, the check is only stricter
	}
	return protection.Check(r) == nil
}
