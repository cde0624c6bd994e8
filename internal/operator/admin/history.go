package admin

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream/state"
)

// History shows what has happened.
type History struct {
	Store     HistoryStore
	Upstreams *Upstreams
}

// HistoryStore holds the events, each upstream's recent errors, and the count of calls.
type HistoryStore interface {
	Events(ctx context.Context, span state.Range) ([]state.Event, error)
	Errors(ctx context.Context, key breaker.Key, span state.Range) ([]state.Event, error)
	Minutes(ctx context.Context, now time.Time) ([]traffic.Minute, error)
}

const (
	// MaxLimit is the most that one page holds.
	MaxLimit = 1000
	// maxScan bounds the work of a request whose filter matches little.
	maxScan = 10 * MaxLimit
)

// Query picks a page of a history. Filters that are zero match everything.
type Query struct {
	Upstream string
	Type     state.EventType
	Class    string
	Since    time.Time
	// Cursor is the Next of an earlier page.
	Cursor string
	// OldestFirst orders the page from old to new. The page then always has a Next, with which to poll for newer events.
	OldestFirst bool
	Limit       int
}

// Page holds consecutive events that match a Query.
type Page struct {
	Events []state.Event `json:"events"`
	// Next is "" at the end. A page with a Next may still be short, or empty.
	Next string `json:"next,omitempty"`
}

var eventID = regexp.MustCompile(`^\d{1,18}-\d{1,18}$`)

// Events returns a page of the shared history.
func (s *History) Events(ctx context.Context, q Query) (Page, error) {
	return q.page(state.EventTypes(), func(span state.Range) ([]state.Event, error) { return s.Store.Events(ctx, span) })
}

// Traffic returns the fleet's calls in each minute of the last hour.
func (s *History) Traffic(ctx context.Context) ([]traffic.Point, error) {
	minutes, err := s.Store.Minutes(ctx, s.Upstreams.Now())
	points := make([]traffic.Point, len(minutes))
	for i, minute := range minutes {
		points[i] = minute.Point()
	}
	return points, err
}

// Errors returns a page of an upstream's last 100 errors.
func (s *History) Errors(ctx context.Context, name string, q Query) (Page, error) {
	up, err := s.Upstreams.current(ctx, name)
	if err != nil {
		return Page{}, err
	}
	return q.page(state.ErrorTypes(), func(span state.Range) ([]state.Event, error) { return s.Store.Errors(ctx, up.Key, span) })
}

func (q Query) page(types []state.EventType, read func(state.Range) ([]state.Event, error)) (Page, error) {
	switch {
	case q.Type != "" && !slices.Contains(types, q.Type):
		return Page{}, &config.FieldError{Field: "type", Message: fmt.Sprintf("type: %.40q is none of %s", q.Type, join(types))}
	case q.Class != "" && !slices.Contains(reason.EventClasses(), reason.Reason(q.Class)):
		return Page{}, &config.FieldError{Field: "class", Message: fmt.Sprintf("class: %.40q is none of %s", q.Class, join(reason.EventClasses()))}
	case q.Cursor != "" && (!eventID.MatchString(q.Cursor) || strings.Trim(q.Cursor, "0-") == "" && !q.OldestFirst):
		return Page{}, errBadCursor
	case q.Cursor == "" && q.OldestFirst:
		q.Cursor = "0-0"
	}
	page := Page{Events: []state.Event{}, Next: q.Cursor}
	for scanned, batch := 0, q.Limit+1; scanned < maxScan; scanned, batch = scanned+batch, MaxLimit {
		events, err := read(state.Range{From: page.Next, Forward: q.OldestFirst, Limit: batch})
		if err != nil {
			return Page{}, err
		}
		for _, event := range events {
			if !q.OldestFirst && event.Time.Before(q.Since.Add(-clockSkew)) {
				return Page{Events: page.Events}, nil
			}
			switch matches := q.matches(event); {
			case matches && len(page.Events) == q.Limit:
				return page, nil
			case matches:
				page.Events = append(page.Events, event)
			}
			page.Next = event.ID
		}
		if len(events) < batch {
			if !q.OldestFirst {
				page.Next = ""
			}
			break
		}
	}
	return page, nil
}

// clockSkew is how far out of order the times of events from different instances may be.
const clockSkew = time.Minute

var errBadCursor = &config.FieldError{Field: "cursor", Message: `cursor must be the "next" of an earlier page`}

func (q Query) matches(e state.Event) bool {
	return (q.Upstream == "" || e.Upstream == q.Upstream) && (q.Type == "" || e.Type == q.Type) &&
		(q.Class == "" || e.Class == q.Class) && !e.Time.Before(q.Since)
}
