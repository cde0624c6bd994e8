package state

import (
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// Backoff is the record of one caller's calls of one tool, while they fail at an upstream that is
// otherwise alive. Requests for one prompt or resource, or with any other method, get a record too. Its JSON form is stored.
type Backoff struct {
	Caller string      `json:"caller"`
	Method wire.Method `json:"method"`
	// Tool is "" unless the method is tools/call.
	Tool string `json:"tool,omitempty"`
	// Failures counts the failed calls in a row, until they begin to be refused.
	Failures int `json:"failures"`
	// Rounds counts the times that calls have been refused for a while. The latest lasts until RetryAt.
	Rounds  int       `json:"rounds,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
	// ExpiresAt is when the record is forgotten, unless there is another call.
	ExpiresAt time.Time `json:"expires_at"`
	// Stored is the text that this record was read from.
	Stored string `json:"-"`
}

// BackoffID stands for a caller, a method, and the tool, prompt or resource that the request names.
type BackoffID string

// Backoffs are an upstream's records. They are shared between copies of a status, and must not be modified.
type Backoffs map[BackoffID]Backoff

// Current returns a record. If the record has expired, only its Stored is set.
func (all Backoffs) Current(id BackoffID, now time.Time) Backoff {
	b := all[id]
	if !now.Before(b.ExpiresAt) {
		return Backoff{Stored: b.Stored}
	}
	return b
}

// LearnBackoffs replaces the cached records with the result of change. It does nothing while the status is unknown.
func (t *Tracker) LearnBackoffs(change func(Backoffs) Backoffs) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status != nil {
		status := *t.status
		status.Backoffs = change(status.Backoffs)
		t.status = &status
	}
}
