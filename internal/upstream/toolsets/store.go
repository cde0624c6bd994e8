package toolsets

import (
	"context"
	"time"

	"example.com/breakwater/internal/upstream/state"
)

// MaxAdded is how many sets the admin API can add.
const MaxAdded = 1000

// Store holds the sets from the admin API.
type Store interface {
	// Define stores a set's definition, or with "" removes the set. It records the event if that changes anything.
	Define(ctx context.Context, name, definition string, now time.Time, event state.Event) (Outcome, error)
}

// Outcome is what Define has done.
type Outcome string

// The outcomes.
const (
	Added     Outcome = "added"
	Replaced  Outcome = "replaced"
	Removed   Outcome = "removed"
	Unchanged Outcome = "unchanged"
	// Full refuses a new set beyond MaxAdded.
	Full Outcome = "full"
)
