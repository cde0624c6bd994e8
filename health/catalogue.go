package health

import (
	"fmt"
	"strings"

	"example.com/breakwater/internal/protocol/mend"
	"example.com/breakwater/internal/upstream/catalogue"
)

// withFlaws takes the verdict of an upstream that is otherwise healthy, and adds the definitions that /mcp mends or leaves out.
func (f facts) withFlaws(v Verdict) Verdict {
	flaws := f.Catalogue.Flaws
	if len(flaws.Examples) == 0 {
		return v
	}
	detail := f.HideCredentials(describeFlaws(flaws, mend.LeftOut, "Left out of /mcp, since clients would refuse them") +
		describeFlaws(flaws, mend.NeedsTask, "Only on /mcp/"+f.Name) +
		describeFlaws(flaws, mend.Mended, "Mended on /mcp") +
		"`breakwater tools " + f.Name + "` lists them.")
	if leftOut := flaws.Counts[mend.LeftOut]; leftOut > 0 {
		advice := " Correct them in the server, or hide a tool with exclude_tools."
		return verdict(Degraded, ActionConfigure, count(leftOut, "bad definition")+" left out", detail+advice)
	}
	v.Detail = strings.TrimSpace(v.Detail + " " + detail)
	return v
}

// describeFlaws returns a sentence that names the flaws with one outcome, or "".
func describeFlaws(flaws catalogue.FlawSummary, outcome mend.Outcome, heading string) string {
	var named []string
	for _, flaw := range flaws.Examples {
		if flaw.Outcome == outcome {
			named = append(named, fmt.Sprintf("%s %q (%s)", flaw.Kind.Noun(), flaw.Name, flaw.Problem))
		}
	}
	if len(named) == 0 {
		return ""
	}
	if more := flaws.Counts[outcome] - len(named); more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return heading + ": " + strings.Join(named, ", ") + ". "
}

// instructionsPending is the verdict of a pinned upstream whose instructions await approval, perhaps along with tools.
func (f facts) instructionsPending() Verdict {
	what := "Instructions"
	if f.PendingTools > 0 {
		what += " and " + count(f.PendingTools, "changed tool")
	}
	return verdict(Degraded, ActionApprove, what+" awaiting approval", "They are hidden until they are approved.")
}
