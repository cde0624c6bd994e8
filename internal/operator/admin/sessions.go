package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/session"
)

// Sessions lists and ends clients' sessions.
type Sessions struct {
	Directory Directory
	// Index has the callers' emails.
	Index callerdata.Store
	// Terminate ends a session as its client's DELETE would.
	Terminate func(context.Context, session.Ref) error
}

// Directory lists sessions without using them.
type Directory interface {
	RecentSessions(ctx context.Context, from time.Time, limit int) ([]session.Position, error)
	SessionsOf(ctx context.Context, caller session.Caller, limit int) ([]session.ID, error)
	DescribeSessions(ctx context.Context, ids []session.ID) (map[session.ID]session.Description, error)
}

// Session is a legacy client that is connected. Modern clients have no sessions.
type Session struct {
	ID            session.ID     `json:"id"`
	Upstream      string         `json:"upstream"`
	Caller        session.Caller `json:"caller"`
	Email         string         `json:"email,omitempty"`
	ClientName    string         `json:"client_name"`
	ClientVersion string         `json:"client_version"`
	Protocol      string         `json:"protocol"`
	Created       time.Time      `json:"created"`
	LastUsed      time.Time      `json:"last_used"`
}

// SessionQuery picks a page of sessions. Filters that are "" match everything.
type SessionQuery struct {
	Upstream string
	Caller   session.Caller
	Cursor   string
	Limit    int
}

// SessionPage holds sessions, the most recently used first.
type SessionPage struct {
	Sessions []Session `json:"sessions"`
	// Next is "" at the end. A page that has one may still be short, or empty.
	Next string `json:"next,omitempty"`
}

// List returns a page of sessions.
func (s *Sessions) List(ctx context.Context, q SessionQuery) (SessionPage, error) {
	page, err := s.find(ctx, q)
	if err != nil {
		return page, err
	}
	var people []session.Caller
	for _, found := range page.Sessions {
		if caller.Named(found.Caller).IsPerson() {
			people = append(people, found.Caller)
		}
	}
	emails, err := s.Index.Emails(ctx, people...)
	for i := range page.Sessions {
		page.Sessions[i].Email = emails[page.Sessions[i].Caller]
	}
	return page, err
}

func (s *Sessions) find(ctx context.Context, q SessionQuery) (SessionPage, error) {
	at, err := parsePosition(q.Cursor)
	if err != nil {
		return SessionPage{}, err
	}
	const batch = 200
	page := SessionPage{Sessions: []Session{}}
	for range maxScan / batch {
		positions, err := s.Directory.RecentSessions(ctx, at.Ranked, batch)
		if err != nil {
			return SessionPage{}, err
		}
		last := len(positions) < batch
		// The batch begins at the cursor's time, so it repeats the sessions of that time which have been seen.
		positions = slices.DeleteFunc(positions, func(p session.Position) bool { return p.Ranked.Equal(at.Ranked) && p.ID >= at.ID })
		found, err := s.Directory.DescribeSessions(ctx, idsOf(positions))
		if err != nil {
			return SessionPage{}, err
		}
		for _, position := range positions {
			if d, ok := found[position.ID]; ok && q.matches(d) {
				if len(page.Sessions) == q.Limit {
					return page, nil
				}
				page.Sessions = append(page.Sessions, sessionOf(d))
			}
			at, page.Next = position, fmt.Sprintf("%d-%s", position.Ranked.UnixMicro(), position.ID)
		}
		if last {
			return SessionPage{Sessions: page.Sessions}, nil
		}
	}
	return page, nil
}

func (q SessionQuery) matches(d session.Description) bool {
	return !d.Derived() && passes(q.Upstream, d.Upstream) && passes(q.Caller, d.Caller)
}

func parsePosition(cursor string) (session.Position, error) {
	if cursor == "" {
		return session.Position{}, nil
	}
	ranked, id, _ := strings.Cut(cursor, "-")
	micros, err := strconv.ParseInt(ranked, 10, 54)
	if err != nil || !session.ID(id).WellFormed() {
		return session.Position{}, errBadCursor
	}
	return session.Position{ID: session.ID(id), Ranked: time.UnixMicro(micros)}, nil
}

func idsOf(positions []session.Position) []session.ID {
	ids := make([]session.ID, len(positions))
	for i, position := range positions {
		ids[i] = position.ID
	}
	return ids
}

func sessionOf(d session.Description) Session {
	client := func(key string) string { return fmt.Sprintf("%.100s", gjson.Get(d.Params, "clientInfo."+key).Str) }
	return Session{
		ID: d.ID, Upstream: d.Upstream, Caller: d.Caller, ClientName: client("name"), ClientVersion: client("version"),
		Protocol: string(d.Version), Created: d.Created.UTC(), LastUsed: d.Used.UTC(),
	}
}

// End ends a session, and the upstream sessions behind it.
func (s *Sessions) End(ctx context.Context, id session.ID) error {
	unknown := NotFound("there is no such session")
	if !id.WellFormed() {
		return unknown
	}
	found, err := s.Directory.DescribeSessions(ctx, []session.ID{id})
	if err != nil {
		return err
	}
	d, ok := found[id]
	if !ok {
		return unknown
	}
	return s.Terminate(ctx, d.Ref)
}

// endAllOf ends a caller's maxScan most recently used sessions, as far as cleanupTimeout allows. Any others expire.
func (s *Sessions) endAllOf(ctx context.Context, name session.Caller) (hadAny bool, _ error) {
	ids, err := s.Directory.SessionsOf(ctx, name, maxScan)
	if err != nil {
		return false, err
	}
	found, err := s.Directory.DescribeSessions(ctx, ids)
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	var running errgroup.Group
	running.SetLimit(maxParallel)
	for _, d := range found {
		running.Go(func() error { return s.Terminate(ctx, d.Ref) })
	}
	_ = running.Wait()
	return len(found) > 0, err
}
