package browser

import (
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/page"
)

const (
	sessionCookie = "session"
	// SessionLifetime is how long a browser stays signed in. The provider is not asked meanwhile.
	SessionLifetime = revocation.Horizon

	// actionsPerMinute bounds, on each instance, what one caller can have the gateway store or send to an issuer.
	actionsPerMinute = 60
)

// ErrSignedOut says that nobody is signed in at the browser.
var ErrSignedOut = errors.New("nobody is signed in at this browser")

// Sessions signs browsers in and out.
type Sessions struct {
	Site
	Callers *caller.Directory
	Audit   *audit.Trail

	mu       sync.Mutex
	limiters boundedmap.Map[session.Caller, *rate.Limiter]
}

// signIn is the content of the session cookie. It has either a key, which is checked again on every request, or a person.
type signIn struct {
	ID     string        `json:"id"`
	Began  time.Time     `json:"began"`
	Key    string        `json:"key,omitempty"`
	Person caller.Person `json:"person,omitzero"`
}

// SignInPerson signs in someone for whom the provider has just vouched.
func (s *Sessions) SignInPerson(w http.ResponseWriter, r *http.Request, p caller.Person) error {
	return s.begin(w, r, signIn{Person: p}, p)
}

// SignInWithKey signs in the holder of a caller's key or of a JWT. It fails with a caller.BadCredential for anything else.
func (s *Sessions) SignInWithKey(w http.ResponseWriter, r *http.Request, key string) error {
	if caller.IsAccessToken(key) { // or else a client could use the token that it was given to change the person's accounts
		return caller.ErrUnknownKey
	}
	c, err := s.Callers.Identify(r.Context(), key)
	if errors.Is(err, caller.ErrNoCredential) || err == nil && c.IsAnonymous() {
		return caller.ErrUnknownKey
	} else if err != nil {
		return err
	}
	err = s.begin(w, r, signIn{Key: key}, c.Person)
	if errors.Is(err, ErrTooLarge) {
		return caller.BadCredential("the token is too long to sign in with")
	}
	return err
}

func (s *Sessions) begin(w http.ResponseWriter, r *http.Request, in signIn, p caller.Person) error {
	in.ID, in.Began = rand.Text(), s.Now()
	err := Remember(s.Site, w, r, sessionCookie, in, SessionLifetime)
	if err == nil {
		s.Audit.Record(r.Context(), audit.Entry{Actor: string(p.Name), Email: p.Email, Action: audit.BrowserSignedIn})
	}
	return err
}

// Visitor returns who is signed in at the browser, with the rules and the role that the current config gives them.
func (s *Sessions) Visitor(r *http.Request) (c *caller.Caller, err error) {
	in, ok := Recall[signIn](s.Site, r, sessionCookie)
	if !ok {
		return nil, ErrSignedOut
	}
	revocations := s.Callers.Revocations
	revocations.Sync(r.Context())
	if in.Key != "" {
		c, err = s.Callers.Identify(r.Context(), in.Key)
	} else {
		c, err = s.Callers.Holder(caller.AccessToken{
			Person: in.Person, Grant: in.ID, SignedIn: in.Began, Resource: caller.AdminAndMCP, Expires: in.Began.Add(SessionLifetime),
		})
	}
	if err != nil || c.IsAnonymous() || revocations.Watch(in.ID, string(c.Name), in.Began).Revoked() {
		return nil, ErrSignedOut
	}
	return c, nil
}

// SignOut ends the browser's session, also for anyone who has copied its cookie.
func (s *Sessions) SignOut(w http.ResponseWriter, r *http.Request) error {
	s.Forget(w, r, sessionCookie)
	if in, ok := Recall[signIn](s.Site, r, sessionCookie); ok {
		return s.Callers.Revocations.Revoke(r.Context(), revocation.Grant(in.ID))
	}
	return nil
}

// CountAction counts one of a caller's actions, and fails if there have been too many.
func (s *Sessions) CountAction(name session.Caller) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	limiter, known := s.limiters.Get(name)
	if !known {
		limiter = rate.NewLimiter(rate.Every(time.Minute/actionsPerMinute), actionsPerMinute)
		s.limiters.Put(name, limiter)
	}
	if !limiter.AllowN(s.Now(), 1) {
		return &page.Problem{Status: http.StatusTooManyRequests, Title: "That was too much at once", Advice: "Wait a minute, then try again."}
	}
	return nil
}
