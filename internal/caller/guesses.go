package caller

import (
	"hash/maphash"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/breakwater/internal/boundedmap"
)

// An address may try freeGuesses wrong credentials, and then one more after each GuessEvery.
const (
	freeGuesses = 20
	GuessEvery  = 3 * time.Second
)

// Guesses slows down whoever tries one key after another. The zero value is ready for use.
//
// Many clients can share an address, so only credentials that this instance has not seen before are limited.
// A client with a valid key goes on working, and a client that keeps sending the same wrong key counts once.
type Guesses struct {
	valid boundedmap.Map[uint64, bool]

	mu sync.Mutex
	// wrong is separate from valid, so that guesses cannot evict the valid keys.
	wrong    boundedmap.Map[uint64, bool]
	limiters boundedmap.Map[netip.Prefix, *rate.Limiter]
}

var guessSeed = maphash.MakeSeed()

// isGuessable is false for tokens that are signed or sealed.
func isGuessable(credential string) bool {
	isJWT := strings.HasPrefix(credential, "eyJ") && strings.Count(credential, ".") == 2
	return credential != "" && !isJWT && !IsAccessToken(credential)
}

// Admit reports whether a request's credential may be checked. from and isRight are called only for a credential that is new.
func (g *Guesses) Admit(credential string, now func() time.Time, from func() netip.Addr, isRight func() bool) bool {
	if !isGuessable(credential) {
		return true
	}
	digest := maphash.String(guessSeed, credential)
	if valid, _ := g.valid.Get(digest); valid {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if repeated, _ := g.wrong.Get(digest); repeated {
		return true
	}
	limiter := g.limiterOf(from())
	switch {
	case limiter.TokensAt(now()) < 1:
		return false
	case isRight():
		g.valid.Put(digest, true)
	default:
		g.wrong.Put(digest, true)
		limiter.AllowN(now(), 1)
	}
	return true
}

// limiterOf counts an IPv6 /64 network as one address, since a single host may own all of it.
func (g *Guesses) limiterOf(address netip.Addr) *rate.Limiter {
	network, _ := address.Prefix(min(address.BitLen(), 64)) // requests without an address share the zero value
	limiter, known := g.limiters.Get(network)
	if !known {
		limiter = rate.NewLimiter(rate.Every(GuessEvery), freeGuesses)
		g.limiters.Put(network, limiter)
	}
	return limiter
}
