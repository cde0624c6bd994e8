package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream/state"
)

// History shows what has happened.
type History struct {
	Store     HistoryStore
	Upstreams *Upstreams
}

// HistoryStore holds the events, each upstream's recent errors, the audit trail, and the counts of calls.
type HistoryStore interface {
	Events(ctx context.Context, span state.Range) ([]state.Event, error)
	Errors(ctx context.Context, key breaker.Key, span state.Range) ([]state.Event, error)
	Audit(ctx context.Context, span state.Range) ([]audit.Entry, error)
	MinutesOf(ctx context.Context, upstream string, now time.Time) ([]traffic.Minute, error)
}

// Query picks a page of events. Filters that are zero match everything.
type Query struct {
	Upstream string
	Type     state.EventType
	Class    string
	Paging
}

// Page holds consecutive events that match a Query.
type Page struct {
	Events []state.Event `json:"events"`
	// Next is "" at the end. A page with a Next may still be short, or empty.
	Next string `json:"next,omitempty"`
}

// Events returns a page of the shared history.
func (s *History) Events(ctx context.Context, q Query) (Page, error) {
	return q.page(state.EventTypes(), func(span state.Range) ([]state.Event, error) { return s.Store.Events(ctx, span) })
}

// Errors returns a page of an upstream's last 100 errors.
func (s *History) Errors(ctx context.Context, name string, q Query) (Page, error) {
	up, err := s.Upstreams.current(ctx, name)
	if err != nil {
		return Page{}, err
	}
	return q.page(state.ErrorTypes(), func(span state.Range) ([]state.Event, error) { return s.Store.Errors(ctx, up.Key, span) })
}

func (q Query) page(types []state.EventType, read func(state.Range) ([]state.Event, error)) (page Page, err error) {
	switch {
	case q.Type != "" && !slices.Contains(types, q.Type):
		return Page{}, &config.FieldError{Field: "type", Message: fmt.Sprintf("type: %.40q is none of %s", q.Type, join(types))}
	case q.Class != "" && !slices.Contains(reason.EventClasses(), reason.Reason(q.Class)):
		return Page{}, &config.FieldError{Field: "class", Message: fmt.Sprintf("class: %.40q is none of %s", q.Class, join(reason.EventClasses()))}
	}
	locate := func(e state.Event) (string, time.Time) { return e.ID, e.Time }
	page.Events, page.Next, err = stream[state.Event]{read, locate, q.matches}.page(q.Paging)
	return page, err
}

func (q Query) matches(e state.Event) bool {
	return passes(q.Upstream, e.Upstream) && passes(q.Type, e.Type) && passes(q.Class, e.Class)
}

// AuditQuery picks a page of the audit trail. Filters that are "" match everything.
type AuditQuery struct {
	// Actor is a name or an email. Action is a whole action, or its part before the dot.
	Actor, Action, Target string
	Paging
}

// AuditPage holds consecutive entries that match an AuditQuery.
type AuditPage struct {
	Entries []audit.Entry `json:"entries"`
	Next    string        `json:"next,omitempty"`
}

// Audit returns a page of the audit trail.
func (s *History) Audit(ctx context.Context, q AuditQuery) (page AuditPage, err error) {
	known := audit.Actions()
	for _, verb := range Actions() {
		known = append(known, audit.OnUpstream(string(verb)))
	}
	if !slices.ContainsFunc(known, q.hasAction) {
		slices.Sort(known)
		return page, &config.FieldError{Field: "action", Message: fmt.Sprintf("action: %.40q is none of %s, nor the part of one before its dot", q.Action, join(known))}
	}
	read := func(span state.Range) ([]audit.Entry, error) { return s.Store.Audit(ctx, span) }
	locate := func(e audit.Entry) (string, time.Time) { return e.ID, e.Time }
	page.Entries, page.Next, err = stream[audit.Entry]{read, locate, q.matches}.page(q.Paging)
	return page, err
}

func (q AuditQuery) hasAction(a audit.Action) bool {
	return passes(audit.Action(q.Action), a, a.Subject())
}

func (q AuditQuery) matches(e audit.Entry) bool {
	return passes(q.Actor, e.Actor, e.Email) && q.hasAction(e.Action) && passes(q.Target, e.Target)
}

// Traffic returns the fleet's calls of the last hour: those of one upstream, or with "" all of them.
func (s *History) Traffic(ctx context.Context, upstream string) (traffic.Report, error) {
	if upstream != "" {
		if _, err := s.Upstreams.current(ctx, upstream); err != nil {
			return traffic.Report{}, err
		}
	}
	minutes, err := s.Store.MinutesOf(ctx, upstream, s.Upstreams.Now())
	return traffic.ReportOf(minutes), err
}
