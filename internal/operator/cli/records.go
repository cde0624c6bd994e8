package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/export"
)

// records is a list in the admin API that can be filtered, paged and followed, and the command that shows it.
type records[T any] struct {
	route string
	// decode returns a page's records, its cursor, and the cursor from which to follow the list.
	decode func(ctx context.Context, r request) (page []T, next, newest string, _ error)
	row    func(T) row

	filters       map[string]*string
	since, format string
	limit         int
	follow        bool
}

// maxRecords bounds what one command holds in memory.
const maxRecords = 1_000_000

// command adds the flags that all such lists have. filters maps each further parameter to its help.
func (l *records[T]) command(command *cobra.Command, filters map[string]string) *cobra.Command {
	flags := command.Flags()
	l.filters = map[string]*string{}
	for name, help := range filters {
		l.filters[name] = flags.String(name, "", help)
	}
	flags.StringVar(&l.since, "since", "", "only those since a `TIME`, such as 15m, 7d, 2026-01-31 or 2026-01-31T09:00:00Z")
	flags.IntVarP(&l.limit, "limit", "n", 100, "how many of the latest to show")
	flags.BoolVarP(&l.follow, "follow", "f", false, "keep showing new ones until interrupted")
	flags.StringVar(&l.format, "format", "text", "text, csv or jsonl")
	command.RunE = l.run
	return command
}

func (l *records[T]) query() (url.Values, error) {
	switch {
	case !slices.Contains([]export.Format{"text", export.CSV, export.JSONLines}, export.Format(l.format)):
		return nil, fmt.Errorf("--format must be text, csv or jsonl, and not %.40q", l.format)
	case l.limit < 1 || l.limit > maxRecords:
		return nil, fmt.Errorf("--limit must be from 1 to %d", maxRecords)
	}
	query := url.Values{}
	if l.since != "" {
		since, ok := parseSince(l.since)
		if !ok {
			return nil, fmt.Errorf("--since must be an age such as 15m or 7d, a day such as 2026-01-31, or a time such as 2026-01-31T09:00:00Z, and not %.40q", l.since)
		}
		query.Set("since", since.Format(time.RFC3339Nano))
	}
	for name, value := range l.filters {
		query.Set(name, *value)
	}
	return query, nil
}

func parseSince(text string) (_ time.Time, ok bool) {
	if age, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-age), age > 0
	}
	if days, err := strconv.Atoi(strings.TrimSuffix(text, "d")); err == nil {
		return time.Now().AddDate(0, 0, -days), days > 0 && strings.HasSuffix(text, "d")
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, time.Local); err == nil {
		return day, true
	}
	at, err := time.Parse(time.RFC3339, text)
	return at, err == nil
}

func (l *records[T]) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), screenOf(cmd.OutOrStdout())
	query, err := l.query()
	if err != nil {
		return err
	}
	latest, cursor, err := l.latest(ctx, query)
	if err != nil {
		return err
	}
	if len(latest) == 0 && !l.follow {
		fmt.Fprintln(cmd.ErrOrStderr(), "There are none. Filters match exactly, and a tool goes by its upstream's own name for it, without a prefix.")
	}
	file := &export.Writer[T]{Out: out, Format: export.Format(l.format)}
	show := file.Write
	if l.format == "text" {
		show = func(page []T) error { return l.table(out, page) }
	}
	if err := show(latest); err != nil || !l.follow {
		return err
	}
	return l.keepShowing(cmd, query, cursor, show)
}

func (l *records[T]) table(out screen, page []T) error {
	rows := make([]row, len(page))
	for i, record := range page {
		rows[i] = l.row(record)
	}
	out.table(rows...)
	return nil
}

func (l *records[T]) read(ctx context.Context, query url.Values, order, cursor string, limit int) (page []T, next, newest string, _ error) {
	r := get("admin", l.route)
	r.query = url.Values{"order": {order}, "cursor": {cursor}, "limit": {strconv.Itoa(min(limit, admin.MaxLimit))}}
	maps.Copy(r.query, query)
	return l.decode(ctx, r)
}

// latest returns the latest records, the oldest first, and the cursor from which to follow the list.
func (l *records[T]) latest(ctx context.Context, query url.Values) (all []T, followFrom string, _ error) {
	for cursor, more := "", true; more && len(all) < l.limit; more = cursor != "" {
		page, next, newest, err := l.read(ctx, query, "newest", cursor, l.limit-len(all))
		if err != nil {
			return nil, "", err
		}
		all, cursor, followFrom = append(all, page...), next, cmp.Or(followFrom, newest)
	}
	slices.Reverse(all)
	return all, followFrom, nil
}

func (l *records[T]) keepShowing(cmd *cobra.Command, query url.Values, cursor string, show func([]T) error) error {
	ctx, working := cmd.Context(), true
	for pause := time.Second; clock.Sleep(ctx, pause) == nil; {
		page, next, _, err := l.read(ctx, query, "oldest", cursor, admin.MaxLimit)
		if err != nil && working && ctx.Err() == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "breakwater: %v; trying again\n", err)
		}
		working, cursor = err == nil, cmp.Or(next, cursor)
		pause = pick(len(page) == admin.MaxLimit, 0, time.Second) // after a full page, more is waiting
		if err := show(page); err != nil {
			return err
		}
	}
	return nil
}
