package admin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/upstream/state"
)

// history returns the reader of count events, oldest first, of which every nth is about the upstream "docs".
func history(count, nth int) func(state.Range) ([]state.Event, error) {
	return func(span state.Range) (events []state.Event, _ error) {
		from, step := count+1, -1
		if span.Forward {
			step = 1
		}
		_, _ = fmt.Sscanf(span.From, "%d-0", &from) // without a cursor it starts at the newest
		for i := from + step; i >= 1 && i <= count && len(events) < span.Limit; i += step {
			events = append(events, state.Event{ID: fmt.Sprint(i, "-0"), Upstream: map[bool]string{true: "docs"}[i%nth == 0]})
		}
		return events, nil
	}
}

func TestPagesHoldEachMatchOnce(t *testing.T) {
	for _, oldestFirst := range []bool{true, false} {
		q, ids := Query{Upstream: "docs", Paging: Paging{Limit: 2, OldestFirst: oldestFirst}}, []string{}
		for range 3 {
			page, err := q.page(nil, history(16, 3))
			require.NoError(t, err)
			for _, e := range page.Events {
				ids = append(ids, e.ID)
			}
			q.Cursor = page.Next
		}
		if !oldestFirst {
			slices.Reverse(ids)
		}
		require.Equal(t, []string{"3-0", "6-0", "9-0", "12-0", "15-0"}, ids)
		require.Equal(t, oldestFirst, q.Cursor != "", "only a reader that follows the history gets a cursor at its end")
	}
}

func TestFilterThatMatchesLittleScansABoundedPart(t *testing.T) {
	page, err := Query{Upstream: "wiki", Paging: Paging{Limit: 10}}.page(nil, history(3*maxScan, 1))
	require.NoError(t, err)
	require.Empty(t, page.Events)
	require.Equal(t, fmt.Sprint(2*maxScan-10, "-0"), page.Next)
}

func TestBadFilterIsNamed(t *testing.T) {
	for want, q := range map[string]Query{`type: "boot"`: {Type: "boot"}, `class: "slow"`: {Class: "slow"}, "cursor must be": {Paging: Paging{Cursor: "+"}}} {
		_, err := q.page(state.EventTypes(), history(1, 1))
		require.ErrorContains(t, err, want)
	}
}
