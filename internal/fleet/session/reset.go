package session

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// noteReset holds resetPending, or the time at which the client was told.
	noteReset    = "reset"
	resetPending = "pending"
	// noteLosses holds how often in a row the upstream session has been lost, and when it last was.
	noteLosses = "losses"
)

// ResetPending notes that the upstream session has been replaced, and that the client has yet to be told.
func ResetPending() Notes { return Notes{noteReset: resetPending} }

// ResetTold undoes ResetPending.
func ResetTold(now time.Time) Notes { return Notes{noteReset: strconv.FormatInt(now.UnixMicro(), 10)} }

// ResetIsPending reports whether ResetPending has been noted.
func (n Notes) ResetIsPending() bool { return n[noteReset] == resetPending }

// ResetToldSince reports whether ResetTold has been noted after the given time.
func (n Notes) ResetToldSince(since time.Time) bool {
	told, _ := strconv.ParseInt(n[noteReset], 10, 64) // any other value reads as zero
	return told > since.UnixMicro()
}

// LostAgain returns the changes that count one more loss of the upstream session, and the count.
// The count starts again if the last loss was before the given time.
func (n Notes) LostAgain(since, now time.Time) (changes Notes, losses int) {
	var lastMS int64
	_, _ = fmt.Sscan(n[noteLosses], &losses, &lastMS) // without the note, both stay zero
	if time.UnixMilli(lastMS).Before(since) {
		losses = 0
	}
	return Notes{noteLosses: fmt.Sprint(losses+1, " ", stamp(now))}, losses + 1
}
