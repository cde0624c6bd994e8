package session

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/breakwater/internal/protocol/wire"
)

// Temporary notes hold a time, and matter only to calls in flight.
const (
	noteTemporary = "at:"
	noteQuestion  = noteTemporary + "asked:"     // + generation, id, ":" and the call
	noteCancelled = noteTemporary + "cancelled:" // + id
	noteAnswered  = noteTemporary + "answered:"  // + the call

	maxTemporary      = 128
	temporaryLifetime = 30 * time.Minute // no call lasts longer
)

// Asked notes that the upstream is waiting for the client to answer a question.
// call is the request on whose stream the question came. A question on the GET stream
// has no such request, and may belong to any call.
func Asked(generation Generation, id, call wire.ID, now time.Time) Notes {
	return Notes{questionNote(generation, id) + digest(call): stamp(now)}
}

// Answered returns the changes that close a question, if it is open.
func (n Notes) Answered(generation Generation, id wire.ID, now time.Time) Notes {
	changes, prefix := Notes{}, questionNote(generation, id)
	for name := range n {
		if call, ok := strings.CutPrefix(name, prefix); ok {
			changes[name], changes[noteAnswered+call] = "", stamp(now)
		}
	}
	return changes
}

// Cancelled notes that the client has withdrawn a request.
func Cancelled(id wire.ID, now time.Time) Notes {
	return Notes{noteCancelled + digest(id): stamp(now)}
}

// AwaitsAnswer reports whether a question that was asked in the upstream session since the given
// time, and may belong to the call, is still open.
func (n Notes) AwaitsAnswer(generation Generation, call wire.ID, since time.Time) bool {
	prefix, own, unowned := noteQuestion+string(generation), digest(call), digest("")
	for name := range n {
		mayBelong := strings.HasSuffix(name, own) || strings.HasSuffix(name, unowned)
		if strings.HasPrefix(name, prefix) && mayBelong && n.notBefore(name, since) {
			return true
		}
	}
	return false
}

// LastAnswer returns when the client last answered a question that may belong to the call.
func (n Notes) LastAnswer(call wire.ID) time.Time {
	return slices.MaxFunc([]time.Time{n.time(noteAnswered + digest(call)), n.time(noteAnswered + digest(""))}, time.Time.Compare)
}

// WasCancelled reports whether the client cancelled the request id since the given time.
func (n Notes) WasCancelled(id wire.ID, since time.Time) bool {
	return n.notBefore(noteCancelled+digest(id), since)
}

// notBefore allows for the clocks of two instances to differ by a few seconds.
func (n Notes) notBefore(name string, since time.Time) bool {
	return n.time(name).After(since.Add(-3 * time.Second))
}

func (n Notes) time(name string) time.Time {
	ms, _ := strconv.ParseInt(n[name], 10, 64)
	return time.UnixMilli(ms)
}

// outdated returns the changes that remove temporary notes that are too old or too many.
func (n Notes) outdated(now time.Time) Notes {
	temporary := slices.DeleteFunc(slices.Collect(maps.Keys(n)), func(name string) bool {
		return !strings.HasPrefix(name, noteTemporary)
	})
	slices.SortFunc(temporary, func(a, b string) int { return n.time(b).Compare(n.time(a)) })
	removals := Notes{}
	for i, name := range temporary {
		if i >= maxTemporary || now.Sub(n.time(name)) > temporaryLifetime {
			removals[name] = ""
		}
	}
	return removals
}

func questionNote(generation Generation, id wire.ID) string {
	return noteQuestion + string(generation) + digest(id) + ":"
}

// digest gives ids of any length and spelling a short name.
func digest(id wire.ID) string {
	sum := sha256.Sum256([]byte(id.Canonical()))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func stamp(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
