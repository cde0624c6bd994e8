package caller

import (
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/secret"
)

// accessTokenPrefix tells the gateway's own tokens from keys, also for a scanner that looks for leaked secrets.
const accessTokenPrefix = "bwa_"

// IsAccessToken reports whether a credential has the form of the gateway's own access tokens.
func IsAccessToken(credential string) bool { return strings.HasPrefix(credential, accessTokenPrefix) }

// The refusals of a token that the gateway has issued.
const (
	ErrRevoked       = BadCredential("the token has been revoked; sign in again")
	ErrOtherResource = BadCredential("the token is for another route of this gateway")
)

// ErrSSOUnusable refuses every token while the sso config has a value that cannot be read. Signing in again would not help.
var ErrSSOUnusable = errors.New("sso in this gateway's config cannot be used at the moment; the gateway's log and /health say why")

// Resource is the part of the gateway that an access token is for, as a path below the public URL. A key or a JWT has none.
type Resource string

// A Resource is one of these, or the path of one MCP route.
const (
	// AllMCP is every MCP route.
	AllMCP Resource = "/mcp"
	// AdminAndMCP is the MCP routes and the admin API. A person keeps their role only with this resource.
	AdminAndMCP Resource = "/admin"
)

// Covers reports whether a credential for the resource may be used on the MCP route with the given path.
func (r Resource) Covers(path string) bool {
	return r == "" || r == AllMCP || r == AdminAndMCP || string(r) == strings.TrimSuffix(path, "/")
}

// AccessToken is the content of a token that the gateway has issued. It is sealed, so it can be checked without the store.
type AccessToken struct {
	Person Person `json:"person"`
	// Grant is the id of the sign-in, which began at SignedIn.
	Grant    string    `json:"grant"`
	SignedIn time.Time `json:"signed_in"`
	Resource Resource  `json:"resource"`
	// Expires is at most revocation.Horizon after the grant was last known not to be revoked.
	Expires time.Time `json:"expires"`
}

// accessTokenLabel keeps a token from working at another gateway that has the same secret key.
func (d *Directory) accessTokenLabel() string { return "access token of " + d.PublicURL }

// SealToken returns the token for a client to send.
func (d *Directory) SealToken(t AccessToken) (string, error) {
	sealed, err := secret.SealToken(d.Keys, t, d.accessTokenLabel())
	return accessTokenPrefix + sealed, err
}

// OpenToken reverses SealToken. It does not check that the token is still valid.
func (d *Directory) OpenToken(token string) (AccessToken, error) {
	t, err := secret.OpenJSON[AccessToken](d.Keys, strings.TrimPrefix(token, accessTokenPrefix), d.accessTokenLabel())
	if err != nil {
		return t, BadCredential("the token is not one that this gateway has issued")
	}
	return t, nil
}

// Holder returns the caller who holds a token, under the current config.
func (d *Directory) Holder(t AccessToken) (*Caller, error) { return d.holder(d.current.Load(), t) }

func (d *Directory) holder(set *callerSet, t AccessToken) (*Caller, error) {
	sso := set.access.SSO
	if set.access.SSOUnusable {
		return nil, ErrSSOUnusable
	}
	if sso.Issuer == "" || !strings.HasPrefix(string(t.Person.Name), sso.Issuer+"#") {
		return nil, BadCredential("the token is from a provider that the gateway no longer uses")
	}
	c := &Caller{Person: t.Person, Private: true, Resource: t.Resource, set: set, expires: t.Expires}
	c.Revocation = d.Revocations.Watch(t.Grant, string(c.Name), t.SignedIn)
	var err error
	c.Rules, err = t.Person.rulesUnder(sso.Groups)
	switch {
	case !d.Now().Before(t.Expires):
		return nil, BadCredential("the token has expired")
	case c.Revocation.Revoked():
		return nil, ErrRevoked
	case err != nil:
		return nil, err
	}
	if t.Resource != AdminAndMCP { // a person who lets a client use tools has not let it manage the gateway
		c.Role = ""
	}
	return c, nil
}

func (d *Directory) identifyByAccessToken(set *callerSet, token string, digest [sha256.Size]byte) (*Caller, error) {
	if c, ok := set.holders.Get(digest); ok && c.Current(d.Now()) {
		return c, nil
	}
	t, err := d.OpenToken(token)
	if err != nil {
		return nil, err
	}
	c, err := d.holder(set, t)
	if err == nil {
		set.holders.Put(digest, c)
	}
	return c, err
}

// Admits reports whether a person who has signed in with sso is in a group that allows anything.
func (d *Directory) Admits(p Person) bool {
	_, err := p.rulesUnder(d.Access().SSO.Groups)
	return err == nil
}
