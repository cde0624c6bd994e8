// Package browser keeps what the gateway has to know about a person's browser, all of it in sealed
// cookies: who has signed in there, and that a form comes from one of the gateway's own pages.
package browser

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/secret"
)

// Site is the gateway as browsers see it.
type Site struct {
	// Base returns the gateway's public URL, without a slash at its end.
	Base func(*http.Request) string
	Keys secret.Keyring
	Now  func() time.Time
}

func (s Site) isSecure(r *http.Request) bool { return strings.HasPrefix(s.Base(r), "https:") }

// cookiePrefix begins every cookie's name. With __Host-, a neighbouring host of the same domain cannot set the cookie.
func (s Site) cookiePrefix(r *http.Request) string {
	if s.isSecure(r) {
		return "__Host-breakwater_"
	}
	return "breakwater_"
}

// setCookie removes the cookie if lifetime is negative. Some front ends pass on only a response's first cookie.
func (s Site) setCookie(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // plain HTTP is allowed only on loopback
		Name: s.cookiePrefix(r) + name, Value: value, Path: "/", MaxAge: int(lifetime / time.Second),
		HttpOnly: true, Secure: s.isSecure(r), SameSite: http.SameSiteLaxMode,
	})
}

func (s Site) cookie(r *http.Request, name string) string {
	if c, err := r.Cookie(s.cookiePrefix(r) + name); err == nil {
		return c.Value
	}
	return ""
}

// Forget removes a cookie.
func (s Site) Forget(w http.ResponseWriter, r *http.Request, name string) {
	s.setCookie(w, r, name, "", -time.Second)
}

// CookieNames returns the names of the request's cookies that begin with a prefix. Browsers send the oldest first.
func (s Site) CookieNames(r *http.Request, prefix string) (names []string) {
	for _, c := range r.Cookies() {
		if name, ok := strings.CutPrefix(c.Name, s.cookiePrefix(r)); ok && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

// expiring is the content of a sealed value. It has its own expiry, so that the gateway does not rely on the browser to drop it.
type expiring[T any] struct {
	Value   T         `json:"value"`
	Expires time.Time `json:"expires"`
}

func (s Site) label(r *http.Request, name string) string { return name + " of " + s.Base(r) }

// Seal returns a value as text that a browser can hold, but neither read nor change. name says what it is.
func Seal[T any](s Site, r *http.Request, name string, value T, lifetime time.Duration) (string, error) {
	return secret.SealToken(s.Keys, expiring[T]{value, s.Now().Add(lifetime)}, s.label(r, name))
}

// Open reverses Seal, and reports whether the text is genuine and has not expired.
func Open[T any](s Site, r *http.Request, name, sealed string) (T, bool) {
	e, err := secret.OpenJSON[expiring[T]](s.Keys, sealed, s.label(r, name))
	return e.Value, err == nil && s.Now().Before(e.Expires)
}

// maxCookieSize leaves room for a cookie's name within the 4096 bytes that browsers keep.
const maxCookieSize = 4000

// ErrTooLarge refuses a value that a browser would silently drop.
var ErrTooLarge = errors.New("it is too large for a cookie")

// Remember seals a value into a cookie.
func Remember[T any](s Site, w http.ResponseWriter, r *http.Request, name string, value T, lifetime time.Duration) error {
	sealed, err := Seal(s, r, name, value, lifetime)
	if err != nil {
		return err
	} else if len(sealed) > maxCookieSize {
		return ErrTooLarge
	}
	s.setCookie(w, r, name, sealed, lifetime)
	return nil
}

// Recall returns the value of a cookie, and whether the request has a valid one.
func Recall[T any](s Site, r *http.Request, name string) (T, bool) {
	return Open[T](s, r, name, s.cookie(r, name))
}
