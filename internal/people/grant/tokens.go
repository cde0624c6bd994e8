package grant

import (
	"cmp"
	"errors"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/people/oauthclient"
)

const (
	// AccessLifetime is the longest that an access token is valid.
	AccessLifetime = 15 * time.Minute
	// trustFor is how long after the provider has last vouched for a person their tokens may work.
	trustFor = revocation.Horizon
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
	isNarrower := q.Resource != caller.AdminAndMCP && granted.Covers(string(q.Resource))
	switch {
	case q.Client != client:
		return Invalid("it was issued to another client")
	case q.Resource == "", q.Resource == granted, isNarrower:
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
	// AccessToken is the template for those access tokens. None of them may expire later than its Expires.
	caller.AccessToken
	Client oauthclient.Fingerprint `json:"client"`
	Serial int                     `json:"serial"`
	// Unsaved is the provider's new refresh token, if the store did not take it.
	Unsaved string `json:"unsaved,omitempty"`
}

func (r record) refreshToken() refreshToken {
	template := caller.AccessToken{Person: r.Person, Grant: r.ID, SignedIn: r.Began, Resource: r.Resource, Expires: r.Checked.Add(trustFor)}
	return refreshToken{AccessToken: template, Client: r.Client.ID, Serial: r.Serial}
}

// issue returns a refresh token with an access token. It fails if the current config would not accept the access token.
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
	refreshText, err := s.sealer().sealRefreshToken(refresh)
	return Tokens{accessText, refreshText, lifetime}, err
}
