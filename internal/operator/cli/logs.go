package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/upstream/state"
)

// eventLog is one of the gateway's event logs, with a cursor for how far it has been read.
type eventLog struct {
	path   []string
	filter []string
	cursor string
}

// read returns the latest events at first, and after that the events since the previous read.
func (l *eventLog) read(ctx context.Context, g *remote, limit int) ([]state.Event, error) {
	r := get(l.path...)
	r.query = url.Values{"upstream": l.filter, "limit": {strconv.Itoa(limit)}}
	if l.cursor != "" {
		r.query = url.Values{"upstream": l.filter, "limit": {strconv.Itoa(admin.MaxLimit)}, "order": {"oldest"}, "cursor": {l.cursor}}
	}
	page, err := fetch[admin.Page](ctx, g, r)
	switch {
	case err != nil:
		return nil, err
	case l.cursor != "":
		l.cursor = page.Next
	case len(page.Events) == 0:
		l.cursor = "0-0"
	default:
		l.cursor = page.Events[0].ID
		slices.Reverse(page.Events)
	}
	return page.Events, nil
}

func logsCommand(g *remote) *cobra.Command {
	follow, limit := false, 0
	command := &cobra.Command{
		Use:   "logs [NAME]",
		Short: "Show the latest events, and for one upstream its recent errors too",
		Args:  cobra.MaximumNArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, out := cmd.Context(), screenOf(cmd.OutOrStdout())
			logs := []*eventLog{{path: []string{"admin", "events"}, filter: args}}
			if len(args) == 1 {
				logs = append(logs, &eventLog{path: []string{"admin", "upstreams", args[0], "errors"}})
			}
			events, err := readAll(ctx, g, logs, limit)
			out.events(events[max(len(events)-max(limit, 0), 0):])
			if err != nil {
				return err
			}
			for follow && clock.Sleep(ctx, time.Second) == nil {
				wasWorking := err == nil
				events, err = readAll(ctx, g, logs, limit)
				if err != nil && wasWorking && ctx.Err() == nil {
					fmt.Fprintf(cmd.ErrOrStderr(), "breakwater: %v; trying again\n", err)
				}
				out.events(events)
			}
			return nil
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing new events until interrupted")
	command.Flags().IntVarP(&limit, "limit", "n", 100, "how many events to show at first")
	return command
}

func readAll(ctx context.Context, g *remote, logs []*eventLog, limit int) (all []state.Event, err error) {
	for _, l := range logs {
		events, failed := l.read(ctx, g, limit)
		all, err = append(all, events...), cmp.Or(err, failed)
	}
	slices.SortStableFunc(all, func(a, b state.Event) int { return a.Time.Compare(b.Time) })
	return all, err
}

func (s screen) events(events []state.Event) {
	for _, event := range events {
		kind := fmt.Sprintf("%-14s", sanitize(string(event.Type)))
		if event.Alarming() {
			kind = s.paint(bad, kind)
		}
		fmt.Fprintln(s, s.paint(neutral, event.Time.Local().Format(time.DateTime)), kind, sanitize(event.String()))
	}
}
