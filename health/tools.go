package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// FailingTool is one caller's tool that keeps failing at an upstream that is alive.
type FailingTool struct {
	Caller string `json:"caller"`
	// Tool is "" unless Method is tools/call.
	Tool   string `json:"tool,omitempty"`
	Method string `json:"method"`
	// RetryAt is when the next of these calls is let through.
	RetryAt time.Time `json:"retry_at"`
}

// IsFailing ends the summary of a verdict that names a tool.
const IsFailing = " is failing"

func (f facts) failingTools() (failing []FailingTool) {
	for id := range f.Backoffs {
		if b := f.Backoffs.Current(id, f.now); b.Rounds > 0 {
			failing = append(failing, FailingTool{Caller: b.Caller, Tool: b.Tool, Method: string(b.Method), RetryAt: forDisplay(b.RetryAt)})
		}
	}
	slices.SortFunc(failing, func(a, b FailingTool) int {
		return cmp.Or(cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Method, b.Method), cmp.Compare(a.Caller, b.Caller))
	})
	return failing
}

// toolsFailing is the verdict of an upstream that has failing tools. It names no caller, since other callers can read the verdict.
func (f facts) toolsFailing() Verdict {
	var names []string
	for _, t := range f.failingTools() {
		names = append(names, fmt.Sprintf("%.80q", cmp.Or(t.Tool, t.Method)))
	}
	names = slices.Compact(names)
	summary := names[0] + IsFailing
	if len(names) > 1 {
		summary = fmt.Sprintf("%d tools are failing", len(names))
	}
	detail := "The upstream answers, but keeps failing " + strings.Join(shortened(names), ", ") + ". Only the callers for whom that happens have those calls refused for a while."
	return verdict(Degraded, ActionViewLogs, summary, detail)
}
