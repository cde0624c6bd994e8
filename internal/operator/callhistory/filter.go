package callhistory

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/request/call"
)

// These filters stand for several outcomes.
const (
	NotOK call.Outcome = "not_ok"
	// Failure and ErrorAnswer are what the traffic counts as errors and as tool errors.
	Failure     call.Outcome = "failure"
	ErrorAnswer call.Outcome = "error_answer"
)

var outcomeGroups = map[call.Outcome]func(call.Outcome) bool{
	NotOK:       func(o call.Outcome) bool { return o != call.OutcomeOK },
	Failure:     func(o call.Outcome) bool { return o.Failed() && o != Unfinished },
	ErrorAnswer: call.Outcome.IsErrorAnswer,
}

// Outcomes lists what a filter can ask for.
func Outcomes() []call.Outcome {
	outcomes := []call.Outcome{
		call.OutcomeOK, NotOK, Failure, ErrorAnswer, call.OutcomeToolError, call.OutcomeRPCError, call.OutcomeInterrupted, call.OutcomeAbandoned,
		call.OutcomeThrottled, call.OutcomeStoreUnavailable, call.OutcomeRefused, Unfinished,
	}
	for _, r := range reason.All() {
		outcomes = append(outcomes, call.Outcome(r))
	}
	return outcomes
}

// Filter picks calls. Fields that are zero match everything.
type Filter struct {
	Upstream, Tool, Session string
	// Caller is a name or an email.
	Caller  string
	Outcome call.Outcome
	Since   time.Time
}

func (f Filter) check() error {
	if f.Outcome != "" && !slices.Contains(Outcomes(), f.Outcome) {
		return &config.FieldError{Field: "outcome", Message: fmt.Sprintf("outcome: %.40q is none of %v", f.Outcome, Outcomes())}
	}
	if f.Session != "" && len(f.Session) != session.ShortLength {
		return &config.FieldError{Field: "session", Message: fmt.Sprintf("session: it must be the first %d characters of a session's id", session.ShortLength)}
	}
	return nil
}

// needles returns texts that every matching line contains. With them, most other lines are skipped without being fetched or decoded.
func (f Filter) needles() (needles []string) {
	outcome := string(f.Outcome)
	if outcomeGroups[f.Outcome] != nil {
		needles, outcome = append(needles, notSucceeded), ""
	}
	for _, field := range []string{f.Upstream, f.Caller, f.Tool, f.Session, outcome} {
		if field != "" {
			needles = append(needles, "\t"+field+"\t")
		}
	}
	return needles
}

func (f Filter) matches(c Call) bool {
	is := func(wanted string, values ...string) bool { return wanted == "" || slices.Contains(values, wanted) }
	hasOutcome := is(string(f.Outcome), string(c.Outcome))
	if inGroup := outcomeGroups[f.Outcome]; inGroup != nil {
		hasOutcome = inGroup(c.Outcome)
	}
	hasNames := is(f.Upstream, c.Upstream) && is(f.Caller, c.Caller, c.Email) && is(f.Tool, c.Tool) && is(f.Session, c.Session)
	return hasOutcome && hasNames && c.Time.UnixMicro() >= f.Since.UnixMicro()
}

// in yields the matching calls whose numbers are above low and at most high, in the order of their numbers.
func (f Filter) in(chunks []Chunk, low, high int64) iter.Seq[Call] {
	needles := f.needles()
	return func(yield func(Call) bool) {
		for _, chunk := range chunks {
			id := chunk.Last - int64(chunk.Slots)
			for line := range strings.Lines(chunk.Text) {
				id += int64(slotsOf(line))
				lacksNeedle := slices.ContainsFunc(needles, func(needle string) bool { return !strings.Contains(line, needle) })
				if id <= low || id > high || lacksNeedle {
					continue
				}
				if c, ok := decode(id, line); ok && f.matches(c) && !yield(c) {
					return
				}
			}
		}
	}
}
