package upstream

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/secret"
)

// Cookies are those that an upstream has set in one session, as they are stored: the
// text of a Cookie header, sealed if there is a key. A load balancer may route by them.
type Cookies string

// maxCookieBytes bounds the cookies of a session. A response that would exceed it changes none.
const maxCookieBytes = 8 << 10

func (t *Transport) cookieLabel() string { return "cookies of " + t.url.Host }

// openCookies returns the text of the Cookie header. Cookies that no key opens are as good as expired.
func (t *Transport) openCookies(stored Cookies) string {
	if !secret.Sealed(string(stored)) {
		return string(stored)
	}
	text, _ := t.Keys.Open(string(stored), t.cookieLabel())
	return text
}

// addCookies adds a session's cookies to any that the config sets.
func (t *Transport) addCookies(header http.Header, stored Cookies) {
	if text := t.openCookies(stored); text != "" {
		header["Cookie"] = []string{strings.Join(append(slices.Clone(header["Cookie"]), text), "; ")}
	}
}

// cookiesAfter applies a response's Set-Cookie headers to the stored cookies. If they change nothing, it returns stored itself.
// A session has one URL, so a cookie's domain and path are not looked at.
func (t *Transport) cookiesAfter(stored Cookies, header http.Header) Cookies {
	if len(header["Set-Cookie"]) == 0 {
		return stored
	}
	before, byName := t.openCookies(stored), map[string]string{}
	earlier, _ := http.ParseCookie(before) // it fails if there are none
	for _, cookie := range slices.Concat(earlier, (&http.Response{Header: header}).Cookies()) {
		byName[cookie.Name] = (&http.Cookie{Name: cookie.Name, Value: cookie.Value, Quoted: cookie.Quoted}).String() //nolint:gosec // a request's cookie has no attributes
		if hasExpired(cookie) {
			delete(byName, cookie.Name)
		}
	}
	after := strings.Join(slices.Sorted(maps.Values(byName)), "; ")
	if after == before || len(after) > maxCookieBytes {
		return stored
	}
	sealed, err := t.Keys.Seal(after, t.cookieLabel())
	if errors.Is(err, secret.ErrNoKey) {
		return Cookies(after)
	}
	return Cookies(sealed)
}

func hasExpired(c *http.Cookie) bool {
	if c.MaxAge != 0 {
		return c.MaxAge < 0
	}
	return !c.Expires.IsZero() && c.Expires.Before(time.Now())
}

// KeepCookies makes a Session its own CookieJar. It is not safe for concurrent use.
func (s *Session) KeepCookies(_ context.Context, cookies Cookies) { s.Cookies = cookies }
