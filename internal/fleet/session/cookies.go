package session

import (
	"context"
	"time"

	"example.com/breakwater/internal/upstream"
)

const (
	// noteCookies is followed by an endpoint. It holds a generation, a space, and the cookies of that upstream session.
	noteCookies = "cookies:"
	// saveCookiesEvery spares the store a write for each call. Some balancers change their cookie with every response.
	saveCookiesEvery = time.Second
)

func cookieNote(endpoint string, u UpstreamSession) Notes {
	return Notes{noteCookies + endpoint: string(u.Generation) + " " + string(u.Cookies)}
}

// newerCookies are cookies that this instance has not stored yet. note applies for as long as the stored note is still replaces.
type newerCookies struct {
	replaces, note string
	savedAt        time.Time
}

// KeepCookies replaces the cookies of one generation of the upstream session.
func (s *Session) KeepCookies(ctx context.Context, generation Generation, cookies upstream.Cookies) {
	name, now := noteCookies+s.ref.Endpoint, s.manager.now()
	changes := cookieNote(s.ref.Endpoint, UpstreamSession{generation, upstream.Session{Cookies: cookies}})
	s.mu.Lock()
	current := s.record.Upstream.Generation == generation
	save := current && now.Sub(s.cookies.savedAt) >= saveCookiesEvery
	if save {
		s.cookies = newerCookies{savedAt: now}
	} else if current {
		s.cookies.replaces, s.cookies.note = s.record.Notes[name], changes[name]
		s.adopt(s.stored)
	}
	s.mu.Unlock()
	if save {
		s.Note(ctx, changes)
	}
}

// addCookies gives a record's upstream session its latest cookies. s.mu must be held.
func (s *Session) addCookies(record *Record) {
	note := record.Notes[noteCookies+s.ref.Endpoint]
	if s.cookies.note != "" && s.cookies.replaces == note {
		note = s.cookies.note
	}
	if cookies, applies := forGeneration(note, record.Upstream.Generation); applies {
		record.Upstream.Cookies = upstream.Cookies(cookies)
	}
}
