package handler

import (
	"log/slog"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/time/rate"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/request/call"
)

// guessLimiter slows down an address that keeps sending wrong credentials.
type guessLimiter struct {
	settings config.Settings
	callers  *caller.Directory
	guesses  caller.Guesses
	log      *slog.Logger
	// logLimit keeps a guesser from flooding the log.
	logLimit rate.Sometimes
}

// admit answers with 429, and returns false, if a request's address has tried too many wrong credentials.
func (g *guessLimiter) admit(w http.ResponseWriter, r *http.Request) bool {
	credential := bearer(r)
	if r.Method == http.MethodPost && strings.TrimSuffix(r.URL.Path, "/") == call.AccountPath+"/signin" {
		_ = browser.ParseForm(w, r) // if this fails, the sign-in page refuses the request
		credential = strings.TrimSpace(r.PostForm.Get("key"))
	}
	isProbe := r.URL.Path == "/healthz" || r.URL.Path == "/readyz"
	isOpenCall := !g.callers.Access().Configured && isMCP(r.URL.Path)
	if credential == "" || isProbe || isOpenCall { // these routes ignore the credential, so a guess learns nothing
		return true
	}
	from := func() netip.Addr { return clientAddress(r, g.settings.TrustedProxies) }
	isRight := func() bool {
		return matches(credential, g.settings.AdminToken) || matches(credential, g.settings.ViewerToken) || g.callers.HasKey(credential)
	}
	if g.guesses.Admit(credential, g.callers.Now, from, isRight) {
		return true
	}
	g.logLimit.Do(func() {
		g.log.Warn("an address is held back for its wrong credentials; if it is a proxy, set BREAKWATER_TRUSTED_PROXIES", "address", from().String())
	})
	w.Header().Set("Retry-After", strconv.Itoa(int(caller.GuessEvery.Seconds())))
	http.Error(w, "too many wrong credentials have come from this address; try again shortly", http.StatusTooManyRequests)
	return false
}
