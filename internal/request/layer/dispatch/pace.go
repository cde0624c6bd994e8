package dispatch

import "time"

// The calls leave a queue bit by bit, so that a server that has just started does not get them all at once.
const (
	// If the server answers quickly, they leave over at most releaseTicks, and sooner if the queue is short.
	releaseTicks = 20
	minPerTick   = 2
	// At first only firstWindow of them are in flight at once, since a balancer has room for only so many. That doubles each second.
	firstWindow = 100
)

// pace is how fast a queue is being emptied. The zero value is a queue whose upstream has just come back.
type pace struct {
	since   time.Time
	perTick int
}

// next returns how many calls may leave at this tick.
func (p *pace) next(waiting, inFlight int) int {
	if p.since.IsZero() {
		p.since = time.Now()
	}
	// The rate rises, or calls that keep coming could keep the queue alive.
	p.perTick = min(max(p.perTick+p.perTick/8, minPerTick, (waiting+releaseTicks-1)/releaseTicks), maxWaiting)
	window := firstWindow << min(time.Since(p.since)/time.Second, 16)
	return max(min(p.perTick, window-inFlight), 0)
}
