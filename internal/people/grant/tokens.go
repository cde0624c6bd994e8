package grant

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/people/oauthclient"
)

const (
	// AccessLifetime is the longest that an access token is valid.
	AccessLifetime = 15 * time.Minute
	// trustFor is how long after the provider has last vouched for a person their tokens may work.
	trustFor = revocation.Horizon

	refreshTokenPrefix = "bwr_"
)

// Invalid says why a code or a refresh token is not accepted. Its client has to sign in again.
type Invalid string

func (i Invalid) Error() string { return string(i) }

// ErrEnded refuses a code or a token whose grant is gone.
const ErrEnded = Invalid("the sign-in has ended")

// ErrOtherResource refuses a request for more than the person has allowed.
var ErrOtherResource = errors.New("resource is not the one that the person has allowed")

// Request is what every token request has.
type Request struct {
	Client oauthclient.Fingerprint
	// Resource is "" for all that the grant covers.
	Resource caller.Resource
}

// check fails unless the request is from the given client, and stays within the given resource.
func (q Request) check(client oauthclient.Fingerprint, granted caller.Resource) error {
	switch {
	case q.Client != client:
		return Invalid("it was issued to another client")
	case q.Resource == "", q.Resource == granted, q.Resource != caller.AdminAndMCP && granted.Covers(string(q.Resource)):
		return nil
	default:
		return ErrOtherResource
	}
}

// Tokens are the answer to a token request.
type Tokens struct {
	Access, Refresh string
	Lifetime        time.Duration
}

// refreshToken repeats enough of the record to issue access tokens while the store is unavailable.
type refreshToken struct {
	// AccessToken is the pattern for them. Its Expires is the latest that any of them may have.
	caller.AccessToken
	Client oauthclient.Fingerprint `json:"client"`
	Serial int                     `json:"serial"`
	// Unsaved is the provider's new refresh token, if the store did not take it.
	Unsaved string `json:"unsaved,omitempty"`
}

func (r record) refreshToken() refreshToken {
	pattern := caller.AccessToken{Person: r.Person, Grant: r.ID, SignedIn: r.Began, Resource: r.Resource, Expires: r.Checked.Add(trustFor)}
	return refreshToken{AccessToken: pattern, Client: r.Client.ID, Serial: r.Serial}
}

func (s *Service) refreshTokenLabel() string { return "refresh token of " + s.Callers.PublicURL }

func (s *Service) openRefreshToken(text string) (refreshToken, error) {
	t, err := secret.OpenJSON[refreshToken](s.Keys, strings.TrimPrefix(text, refreshTokenPrefix), s.refreshTokenLabel())
	if err != nil {
		return t, Invalid("the refresh token is not one that this gateway has issued")
	}
	return t, nil
}

// issue returns a refresh token with an access token. It fails if the current config would not accept that.
func (s *Service) issue(refresh refreshToken, q Request) (Tokens, error) {
	access, now := refresh.AccessToken, s.Now()
	access.Resource = cmp.Or(q.Resource, access.Resource)
	lifetime := min(AccessLifetime, access.Expires.Sub(now))
	access.Expires = now.Add(lifetime)
	if _, err := s.Callers.Holder(access); err != nil {
		return Tokens{}, Invalid(err.Error())
	}
	accessText, err := s.Callers.SealToken(access)
	if err != nil {
		return Tokens{}, err
	}
	refreshText, err := secret.SealToken(s.Keys, refresh, s.refreshTokenLabel())
	return Tokens{accessText, refreshTokenPrefix + refreshText, lifetime}, err
}
