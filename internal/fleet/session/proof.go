package session

import (
	"maps"
	"time"
)

// proofLasts is how long a session that has been found alive is not tested again.
const proofLasts = 3 * time.Second

// proof is a kind of refusal that has turned out not to be about an upstream session.
type proof struct {
	generation Generation
	status     int
}

// Cleared notes that a refusal with this status was not the loss of the upstream session.
func (s *Session) Cleared(generation Generation, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.proofs, func(_ proof, at time.Time) bool { return now.Sub(at) >= proofLasts })
	if s.proofs == nil {
		s.proofs = map[proof]time.Time{}
	}
	s.proofs[proof{generation, status}] = now
}

// JustCleared reports whether this instance has called Cleared with the same arguments a moment ago.
func (s *Session) JustCleared(generation Generation, status int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.proofs[proof{generation, status}]) < proofLasts
}
