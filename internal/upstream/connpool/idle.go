package connpool

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// shortestIdle is the least time for which a connection is kept, whatever a server does.
	shortestIdle = 100 * time.Millisecond
	// rememberFor is how long a shorter limit lasts. A server that restarts also closes connections early, but only once.
	rememberFor = 10 * time.Minute
)

// IdleLimit is how long a connection to one server may be idle and still be used. A write that is sent just
// as the server closes the connection can be neither confirmed nor repeated, so the client has to close first.
type IdleLimit struct {
	// Max applies until the server turns out to close sooner.
	Max       time.Duration
	shortened atomic.Pointer[shortenedLimit]
}

type shortenedLimit struct {
	to    time.Duration
	until time.Time
}

// Get returns the limit that applies now.
func (l *IdleLimit) Get() time.Duration {
	if s := l.shortened.Load(); s != nil && time.Now().Before(s.until) {
		return s.to
	}
	return l.Max
}

// ClosedAfter records that the server has closed a connection that had been idle for at most d.
func (l *IdleLimit) ClosedAfter(d time.Duration) {
	if d >= 2*shortestIdle { // an earlier close is no idle timeout
		l.shorten(d / 2)
	}
}

// Honour applies the timeout in a response's Keep-Alive header, less a margin for the network.
func (l *IdleLimit) Honour(header http.Header) {
	for _, line := range header["Keep-Alive"] {
		for parameter := range strings.SplitSeq(line, ",") {
			name, value, _ := strings.Cut(strings.TrimSpace(parameter), "=")
			if seconds, err := strconv.ParseUint(value, 10, 16); err == nil && strings.EqualFold(name, "timeout") {
				timeout := time.Duration(seconds) * time.Second
				l.shorten(max(timeout-time.Second, timeout/2))
			}
		}
	}
}

func (l *IdleLimit) shorten(to time.Duration) {
	to = max(to, shortestIdle)
	if to < l.Get() {
		l.shortened.Store(&shortenedLimit{to, time.Now().Add(rememberFor)})
	}
}
