package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/request/call"
)

func callsCommand(g *remote) *cobra.Command {
	command := &cobra.Command{
		Use:     "calls",
		Short:   "Show who has called what, and how it ended",
		Example: "  breakwater calls --upstream docs --outcome not_ok --follow\n  breakwater calls --caller ana@example.com --since 24h --limit 5000 --format csv",
		Args:    cobra.NoArgs,
	}
	var warn sync.Once
	list := &records[callhistory.Call]{route: "calls", row: callRow}
	list.decode = func(ctx context.Context, r request) ([]callhistory.Call, string, string, error) {
		page, err := fetch[callhistory.Page](ctx, g, r)
		if err == nil && page.Limit == 0 {
			err = errors.New("the history is off, since the config has history.limit: 0")
		}
		if page.Dropped > 0 {
			warn.Do(func() {
				fmt.Fprintf(command.ErrOrStderr(), "%d calls were not recorded, because Redis was unavailable or too slow.\n", page.Dropped)
			})
		}
		return page.Calls, page.Next, page.Newest, err
	}
	return list.command(command, map[string]string{
		"upstream": "only this upstream's calls", "caller": "only the calls of the caller with this name or email", "tool": "only this tool's calls, by its upstream's own name for it",
		"session": "only the calls of the session whose id begins with these 8 characters", "outcome": "only calls with this outcome, such as ok, tool_error or timeout, or not_ok for all but ok",
	})
}

func callRow(c callhistory.Call) row {
	mark := warning
	if c.Outcome == call.OutcomeOK {
		mark = good
	} else if c.Outcome.Failed() && c.Outcome != callhistory.Unfinished {
		mark = bad
	}
	took := fmt.Sprintf("%.1f ms", c.DurationMS)
	if c.WaitedMS > 0 {
		took += fmt.Sprintf(", waited %.0f ms", c.WaitedMS)
	}
	subject := strings.TrimPrefix(c.Upstream+"/"+cmp.Or(c.Tool, string(c.Method)), "/")
	notes := strings.TrimSpace(cmp.Or(c.Error, c.Cause) + " " + c.Arguments)
	return row{mark, []string{c.Time.Local().Format(time.DateTime), cmp.Or(c.Email, c.Caller), cmp.Or(c.Client, "-"), subject, string(c.Outcome), took, notes}}
}

func auditCommand(g *remote) *cobra.Command {
	command := &cobra.Command{
		Use:     "audit",
		Short:   "Show who has changed what, and who has signed in",
		Example: "  breakwater audit --target docs\n  breakwater audit --action upstream.disable --since 7d --format jsonl",
		Args:    cobra.NoArgs,
	}
	list := &records[audit.Entry]{route: "audit", row: auditRow}
	list.decode = func(ctx context.Context, r request) (_ []audit.Entry, next, newest string, _ error) {
		page, err := fetch[admin.AuditPage](ctx, g, r)
		if len(page.Entries) > 0 {
			newest = page.Entries[0].ID
		}
		return page.Entries, page.Next, newest, err
	}
	return list.command(command, map[string]string{
		"actor": "only what was done by this name or email", "action": "only this action, such as upstream.disable, or all of a kind, such as upstream",
		"target": "only what was done to this upstream, tool set or caller",
	})
}

func auditRow(e audit.Entry) row {
	notes := e.Detail
	if e.Reason != "" {
		notes += fmt.Sprintf(" Reason: %q", e.Reason)
	}
	action := string(e.Action) + pick(e.Failed, " (failed)", "")
	cells := []string{e.Time.Local().Format(time.DateTime), cmp.Or(e.Email, e.Actor), cmp.Or(e.Address, "-"), action, cmp.Or(e.Target, "-"), strings.TrimSpace(notes)}
	return row{pick(e.Failed, bad, good), cells}
}
