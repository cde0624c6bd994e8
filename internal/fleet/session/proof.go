package session

import (
	"maps"
	"sync"
	"time"
)

// proofTTL is how long a session that has been found alive is not tested again.
const proofTTL = 3 * time.Second

// proof says that an upstream session was alive, although it had a request refused with this status.
type proof struct {
	generation Generation
	status     int
}

// Proofs remembers for a moment that an upstream session was alive despite a refusal,
// so that the next refusal of the same kind does not test the session again.
type Proofs struct {
	mu sync.Mutex
	at map[proof]time.Time
}

// Cleared notes that a refusal with this status was not the loss of the upstream session.
func (p *Proofs) Cleared(generation Generation, status int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(p.at, func(_ proof, at time.Time) bool { return now.Sub(at) >= proofTTL })
	if p.at == nil {
		p.at = map[proof]time.Time{}
	}
	p.at[proof{generation, status}] = now
}

// JustCleared reports whether this instance has called Cleared with the same arguments a moment ago.
func (p *Proofs) JustCleared(generation Generation, status int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.at[proof{generation, status}]) < proofTTL
}
