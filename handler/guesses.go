package handler

import (
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/request/call"
)

// admitsCredential answers with 429, and returns false, if a request's address has tried too many wrong credentials.
func (h *handler) admitsCredential(w http.ResponseWriter, r *http.Request) bool {
	credential := bearer(r)
	if r.Method == http.MethodPost && strings.TrimSuffix(r.URL.Path, "/") == call.AccountPath+"/signin" {
		_ = browser.ParseForm(w, r) // if this fails, the sign-in page refuses the request
		credential = strings.TrimSpace(r.PostForm.Get("key"))
	}
	isProbe := r.URL.Path == "/healthz" || r.URL.Path == "/readyz"
	isOpenCall := !h.Callers.Access().Configured && isMCP(r.URL.Path)
	if credential == "" || isProbe || isOpenCall { // these routes ignore the credential, so a guess learns nothing
		return true
	}
	from := func() netip.Addr { return clientAddress(r, h.Settings.TrustedProxies) }
	isRight := func() bool {
		return matches(credential, h.Settings.AdminToken) || matches(credential, h.Settings.ViewerToken) || h.Callers.HasKey(credential)
	}
	if h.guesses.Admit(credential, h.Callers.Now, from, isRight) {
		return true
	}
	h.guessLogLimit.Do(func() {
		h.Log.Warn("an address is held back for its wrong credentials; if it is a proxy, set BREAKWATER_TRUSTED_PROXIES", "address", from().String())
	})
	w.Header().Set("Retry-After", strconv.Itoa(int(caller.GuessEvery.Seconds())))
	http.Error(w, "too many wrong credentials have come from this address; try again shortly", http.StatusTooManyRequests)
	return false
}
