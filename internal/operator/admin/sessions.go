package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/fleet/session"
)

// Directory lists sessions without using them.
type Directory interface {
	RecentSessions(ctx context.Context, from time.Time, limit int) ([]session.Position, error)
	DescribeSessions(ctx context.Context, ids []session.ID) (map[session.ID]session.Description, error)
}

// Session is a legacy client that is connected. Modern clients have no sessions.
type Session struct {
	ID            session.ID     `json:"id"`
	Upstream      string         `json:"upstream"`
	Caller        session.Caller `json:"caller"`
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

// Sessions returns a page of sessions.
func (s *Service) Sessions(ctx context.Context, q SessionQuery) (SessionPage, error) {
	at, err := parsePlace(q.Cursor)
	if err != nil {
		return SessionPage{}, err
	}
	const batch = 200
	page := SessionPage{Sessions: []Session{}}
	for range maxScan / batch {
		places, err := s.Directory.RecentSessions(ctx, at.Ranked, batch)
		if err != nil {
			return SessionPage{}, err
		}
		last := len(places) < batch
		places = slices.DeleteFunc(places, func(p session.Position) bool { return p.Ranked.Equal(at.Ranked) && p.ID >= at.ID })
		found, err := s.Directory.DescribeSessions(ctx, idsOf(places))
		if err != nil {
			return SessionPage{}, err
		}
		for _, place := range places {
			if d, ok := found[place.ID]; ok && q.matches(d) {
				if len(page.Sessions) == q.Limit {
					return page, nil
				}
				page.Sessions = append(page.Sessions, sessionOf(d))
			}
			at, page.Next = place, fmt.Sprintf("%d-%s", place.Ranked.UnixMicro(), place.ID)
		}
		if last {
			return SessionPage{Sessions: page.Sessions}, nil
		}
	}
	return page, nil
}

func (q SessionQuery) matches(d session.Description) bool {
	return !d.Derived() && (q.Upstream == "" || d.Upstream == q.Upstream) && (q.Caller == "" || d.Caller == q.Caller)
}

func parsePlace(cursor string) (session.Position, error) {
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

func idsOf(places []session.Position) []session.ID {
	ids := make([]session.ID, len(places))
	for i, place := range places {
		ids[i] = place.ID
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

// EndSession ends a session, and the upstream sessions behind it.
func (s *Service) EndSession(ctx context.Context, id session.ID) error {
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
