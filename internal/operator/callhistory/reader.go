package callhistory

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
)

const (
	// windowSize is how many slots one round trip goes through.
	windowSize = 5000
	// MaxRoundTrips bounds the work for one page. It is enough for a history of the default size.
	MaxRoundTrips = 22
	// clockSkew is how far instances' clocks may differ, without a filter on the time missing a call.
	clockSkew = time.Minute
)

// Window asks for the chunks that have a number above High-Size and up to High, and contain all of Needles.
type Window struct {
	// High is lowered to the newest number, if it is beyond that.
	High, Size int64
	Needles    []string
}

// Found is the answer to a Window.
type Found struct {
	Chunks []Chunk
	// Newest is the highest number in the history, and Dropped the count of records that the fleet had no room for.
	Newest, Dropped int64
	// Oldest is when the window's oldest chunk was written, whether or not that has the needles. It is zero for an empty window.
	Oldest time.Time
}

// Source reads the history.
type Source interface {
	ReadCalls(ctx context.Context, w Window) (Found, error)
}

// Query picks a page.
type Query struct {
	Filter
	// Cursor is the Next of an earlier page in the same order. For OldestFirst it may also be the Newest of any page.
	Cursor string
	// OldestFirst goes by the order in which calls were stored, so that none is missed. The page then always has a Next.
	OldestFirst bool
	Limit       int
}

// Page holds calls in the order of their times.
type Page struct {
	Calls []Call `json:"calls"`
	// Next is "" at the end. A page that has one may still be short, or empty.
	Next string `json:"next,omitempty"`
	// Newest is the cursor with which to follow the history from now on.
	Newest  string `json:"newest"`
	Dropped int64  `json:"dropped"`
	// Limit is history.limit.
	Limit int `json:"limit"`
}

// WithoutTexts returns the page as a viewer may see it.
func (p Page) WithoutTexts() Page {
	p.Calls = slices.Clone(p.Calls)
	for i := range p.Calls {
		p.Calls[i].Error, p.Calls[i].Arguments = "", ""
	}
	return p
}

// Reader pages through the history.
type Reader struct {
	Store    Source
	Keys     secret.Keyring
	Settings func() *config.History
}

var errBadCursor = &config.FieldError{Field: "cursor", Message: `cursor must be the "next" of an earlier page in the same order`}

// Page returns the calls that a query picks.
func (r *Reader) Page(ctx context.Context, q Query) (Page, error) {
	if err := q.check(); err != nil {
		return Page{}, err
	}
	s := &scan{Query: q, source: r.Store, page: Page{Calls: []Call{}, Limit: r.Settings().Limit}}
	run := s.newestFirst
	if q.OldestFirst {
		run = s.oldestFirst
	}
	if err := run(ctx); err != nil {
		return Page{}, err
	}
	for i := range s.page.Calls {
		s.page.Calls[i].open(r.Keys)
	}
	return s.page, nil
}

// scan is the work for one page.
type scan struct {
	Query
	source Source
	page   Page
}

// read reads one window. The first read also fills in the page's Newest and Dropped.
// Records with numbers up to floor are older than history.limit allows, and must not be shown.
func (s *scan) read(ctx context.Context, high, size int64) (found Found, floor int64, err error) {
	found, err = s.source.ReadCalls(ctx, Window{High: high, Size: size, Needles: s.needles()})
	if s.page.Newest == "" {
		s.page.Newest, s.page.Dropped = strconv.FormatInt(found.Newest, 10), found.Dropped
	}
	return found, max(found.Newest-int64(s.page.Limit), 0), err
}

func byTime(a, b Call) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) }

func (s *scan) oldestFirst(ctx context.Context) error {
	low, err := strconv.ParseInt(cmp.Or(s.Cursor, "0"), 10, 54)
	if err != nil || low < 0 {
		return errBadCursor
	}
	for range MaxRoundTrips {
		found, floor, err := s.read(ctx, low+windowSize, windowSize)
		if err != nil {
			return err
		}
		if low < floor || low > found.Newest { // the cursor is beyond the newest record if the store has been emptied
			low = floor
			continue
		}
		high := min(low+windowSize, found.Newest)
		for c := range s.in(found.Chunks, low, high) {
			s.page.Calls = append(s.page.Calls, c)
			if len(s.page.Calls) == s.Limit {
				high = c.ID
				break
			}
		}
		low = high
		if len(s.page.Calls) == s.Limit || high == found.Newest {
			break
		}
	}
	slices.SortFunc(s.page.Calls, byTime)
	s.page.Next = strconv.FormatInt(low, 10)
	return nil
}

// position is how far the pages have got, newest first. Instances store their calls a few seconds
// late, so the order of times is not that of numbers, and the next page goes over some numbers again.
type position struct {
	// high is the number at which the next page begins. A call has been shown if its number is above scanned, and it is not older than last.
	high, scanned int64
	last          Call
}

const positionFormat = "%d-%d-%d-%d"

func (p position) String() string {
	return fmt.Sprintf(positionFormat, p.high, p.scanned, p.last.Time.UnixMicro(), p.last.ID)
}

func parsePosition(cursor string) (p position, _ error) {
	if cursor == "" {
		return position{high: math.MaxInt64 >> 11, scanned: math.MaxInt64}, nil // Lua's numbers have 53 bits
	}
	var micros int64
	_, err := fmt.Sscanf(cursor, positionFormat, &p.high, &p.scanned, &micros, &p.last.ID)
	p.last.Time = time.UnixMicro(micros)
	if err != nil || p.String() != cursor || p.high < 0 {
		return p, errBadCursor
	}
	return p, nil
}

func (p position) hasShown(c Call) bool { return c.ID > p.scanned && byTime(c, p.last) >= 0 }

func (s *scan) newestFirst(ctx context.Context) error {
	from, err := parsePosition(s.Cursor)
	if err != nil {
		return err
	}
	var (
		best []Call
		// passedOver is the highest number of a matching call that the page has no room for.
		passedOver int64
		high, size = from.high, int64(s.Limit + MaxChunk)
	)
	for range MaxRoundTrips {
		found, floor, err := s.read(ctx, high, size)
		if err != nil {
			return err
		}
		high = min(high, found.Newest)
		low := max(high-size, floor)
		best = slices.DeleteFunc(slices.AppendSeq(best, s.in(found.Chunks, low, high)), from.hasShown)
		slices.SortFunc(best, func(a, b Call) int { return byTime(b, a) })
		for _, c := range best[min(len(best), s.Limit):] {
			passedOver = max(passedOver, c.ID)
		}
		best, high, size = best[:min(len(best), s.Limit)], low, windowSize

		// A call is stored after it has ended, so all that remain are older than found.Oldest.
		isOlderThan := func(t time.Time) bool { return !found.Oldest.IsZero() && !found.Oldest.After(t) }
		if low == floor || isOlderThan(s.Since.Add(-clockSkew)) {
			high = 0
		}
		pageIsFinal := passedOver != 0 && isOlderThan(best[len(best)-1].Time) // it is full, and no unread call can be newer
		if high == 0 || pageIsFinal {
			break
		}
	}
	s.page.Calls = append(s.page.Calls, best...)
	next := position{high: max(high, passedOver), scanned: min(high, from.scanned), last: from.last}
	if next.high != 0 {
		if len(best) > 0 {
			next.last = best[len(best)-1]
		} else if s.Cursor == "" {
			next.last.Time = time.UnixMicro(0)
		}
		s.page.Next = next.String()
	}
	return nil
}
