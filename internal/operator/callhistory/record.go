// Package callhistory keeps the fleet's recent calls: who called what, and how it ended.
//
// An instance gathers its records as lines of text, and stores them a few hundred at a time. The store
// numbers them. A line takes one number, called a slot, for each slotSize bytes, so limiting the slots also limits the bytes.
package callhistory

import (
	"strconv"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// Unfinished is the outcome of a strict call whose end is not recorded. It is still running, or its instance has died.
const Unfinished call.Outcome = "unfinished"

// Call is one record, as an operator sees it.
type Call struct {
	// ID is the record's number.
	ID int64 `json:"id,string"`
	// Time is when the call ended, or when an unfinished one began.
	Time   time.Time `json:"time"`
	Caller string    `json:"caller"`
	Email  string    `json:"email,omitempty"`
	// Client is the name that the client gives itself, and Session the first characters of a legacy session's id.
	Client   string       `json:"client,omitempty"`
	Session  string       `json:"session,omitempty"`
	Upstream string       `json:"upstream,omitempty"`
	Method   wire.Method  `json:"method"`
	Tool     string       `json:"tool,omitempty"`
	Outcome  call.Outcome `json:"outcome"`
	// Cause is written by the gateway, and has no text from a client or an upstream.
	Cause      string        `json:"cause,omitempty"`
	Executed   call.Executed `json:"executed,omitempty"`
	DurationMS float64       `json:"duration_ms"`
	WaitedMS   float64       `json:"waited_ms"`
	SavedBy    call.Rescue   `json:"saved_by,omitempty"`
	// Replaces is the ID of a strict call's unfinished record, which is removed when this record is stored.
	Replaces int64 `json:"replaces,string,omitempty"`
	// Error and Arguments are only for admins. Arguments is JSON text, unless it has been cut.
	Error     string `json:"error,omitempty"`
	Arguments string `json:"arguments,omitempty"`
}

// A line has a mark for success or failure, and then all fields of a Call except its ID, each followed by a tab. A later release may add more.
const (
	succeeded, notSucceeded = "+\t", "!\t"
	fieldCount              = 18
	slotSize                = 512
)

// The most bytes that are kept of an error's text, and of a call's arguments.
const (
	maxErrorSize     = 300
	MaxArgumentsSize = 4 << 10
)

const errorLabel, argumentsLabel = "call's error", "call's arguments"

func slotsOf(line string) int { return (len(line) + slotSize - 1) / slotSize }

// encode returns a call's line, with its line break.
func encode(at time.Time, r *call.Report, keys secret.Keyring) string {
	line := append(make([]byte, 0, slotSize), notSucceeded...)
	if r.Outcome == call.OutcomeOK {
		copy(line, succeeded)
	}
	number := func(n int64) { line = append(strconv.AppendInt(line, n, 10), '\t') }
	text := func(fields ...string) {
		for _, field := range fields {
			line = append(append(line, oneLine(field)...), '\t')
		}
	}
	number(at.UnixMicro())
	text(r.Caller, r.Email, call.Clip(r.ClientName()), r.SessionID.Short(), call.Clip(r.Upstream), call.Clip(string(r.Method)), r.Tool)
	text(string(r.Outcome), r.Cause, string(r.Executed))
	number(r.Took.Microseconds())
	number((r.Waited + r.Queued).Microseconds())
	text(string(r.Rescue()), seal(keys, cut(r.Error, maxErrorSize), errorLabel), seal(keys, cut(r.Arguments, MaxArgumentsSize), argumentsLabel))
	number(r.StartRecord)
	return string(append(line, '\n'))
}

// oneLine replaces the control characters, among them those that separate fields and lines.
func oneLine(text string) string {
	for i := range len(text) {
		if text[i] < ' ' {
			return strings.Map(func(c rune) rune { return max(c, ' ') }, text)
		}
	}
	return text
}

func cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

func seal(keys secret.Keyring, text, label string) string {
	if text == "" {
		return ""
	}
	stored, _ := keys.SealIfKeyed(text, label) // if this fails, the record goes without the text
	return stored
}

// decode leaves Error and Arguments as they are stored.
func decode(id int64, line string) (_ Call, ok bool) {
	f := strings.Split(line, "\t")
	if len(f) < fieldCount {
		return Call{}, false
	}
	number := func(field string) int64 {
		n, _ := strconv.ParseInt(field, 10, 64) // encode has written it
		return n
	}
	return Call{
		ID: id, Time: time.UnixMicro(number(f[1])).UTC(), Caller: f[2], Email: f[3], Client: f[4], Session: f[5],
		Upstream: f[6], Method: wire.Method(f[7]), Tool: f[8], Outcome: call.Outcome(f[9]), Cause: f[10], Executed: call.Executed(f[11]),
		DurationMS: float64(number(f[12])) / 1000, WaitedMS: float64(number(f[13])) / 1000, SavedBy: call.Rescue(f[14]), Error: f[15], Arguments: f[16],
		Replaces: number(f[17]),
	}, true
}

// open decrypts the texts that only admins see.
func (c *Call) open(keys secret.Keyring) {
	for label, text := range map[string]*string{errorLabel: &c.Error, argumentsLabel: &c.Arguments} {
		if !secret.Sealed(*text) { // it is empty, or from before the gateway had a key
			continue
		}
		opened, err := keys.Open(*text, label)
		if err != nil {
			opened = "[sealed with a key that the gateway does not have]"
		}
		*text = opened
	}
}
