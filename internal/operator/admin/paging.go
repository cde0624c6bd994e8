package admin

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/state"
)

const (
	// MaxLimit is the most that one page holds.
	MaxLimit = 1000
	// maxScan bounds the work of a request whose filter matches little.
	maxScan = 10 * MaxLimit
	// clockSkew is how far out of order the times of entries from different instances may be.
	clockSkew = time.Minute
)

// Paging picks a page of a stream.
type Paging struct {
	// Since is zero for any time.
	Since time.Time
	// Cursor is the Next of an earlier page.
	Cursor string
	// OldestFirst orders the page from old to new. The page then always has a Next, with which to poll for newer entries.
	OldestFirst bool
	Limit       int
}

var (
	streamID     = regexp.MustCompile(`^\d{1,18}-\d{1,18}$`)
	errBadCursor = &config.FieldError{Field: "cursor", Message: `cursor must be the "next" of an earlier page`}
)

// passes reports whether a filter is empty, or equals one of the values.
func passes[T ~string](filter T, values ...T) bool {
	return filter == "" || slices.Contains(values, filter)
}

// stream is a sequence of entries in the store, with the filter of one request.
type stream[T any] struct {
	read    func(state.Range) ([]T, error)
	locate  func(T) (id string, at time.Time)
	matches func(T) bool
}

// page returns consecutive entries that match. next is "" at the end, and a page that has one may still be short, or empty.
func (s stream[T]) page(p Paging) (entries []T, next string, _ error) {
	pointsBeforeStart := !p.OldestFirst && strings.Trim(p.Cursor, "0-") == ""
	switch {
	case p.Cursor != "" && (!streamID.MatchString(p.Cursor) || pointsBeforeStart):
		return nil, "", errBadCursor
	case p.Cursor == "" && p.OldestFirst:
		p.Cursor = "0-0"
	}
	entries, next = []T{}, p.Cursor
	for scanned, size := 0, p.Limit+1; scanned < maxScan; scanned, size = scanned+size, MaxLimit {
		batch, err := s.read(state.Range{From: next, Forward: p.OldestFirst, Limit: size})
		if err != nil {
			return nil, "", err
		}
		for _, entry := range batch {
			id, at := s.locate(entry)
			wanted := s.matches(entry) && !at.Before(p.Since)
			switch {
			case !p.OldestFirst && at.Before(p.Since.Add(-clockSkew)):
				return entries, "", nil
			case wanted && len(entries) == p.Limit:
				return entries, next, nil
			case wanted:
				entries = append(entries, entry)
			}
			next = id
		}
		if len(batch) < size { // the stream ends here
			if !p.OldestFirst {
				next = ""
			}
			break
		}
	}
	return entries, next, nil
}
