// Package identity tells an upstream who is calling, with a signed JWT in a header.
//
// The signing keys are derived from the gateway's secret keys. So every instance has the
// same ones without asking the store, and rotating the secret key rotates them too.
package identity

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream"
)

const (
	// KeysPath is where the gateway publishes its public keys.
	KeysPath = "/.well-known/jwks.json"
	// Checks is the subject of the gateway's own requests. No caller can have that name.
	Checks = "breakwater:checks"

	lifetime = 5 * time.Minute
	// reuseFor is how long one JWT serves a caller's requests. It leaves the upstream's clock a minute's leeway.
	reuseFor = lifetime - time.Minute
)

// Signer makes the JWTs of one instance.
type Signer struct {
	issuer string
	now    func() time.Time
	// keys has the signing key first.
	keys   func() []jose.JSONWebKey
	signed boundedmap.Map[Header, signedToken]
}

type signedToken struct {
	text string
	at   time.Time
}

// NewSigner returns a signer whose JWTs name the gateway's public URL as their issuer, or "breakwater" if it has none.
func NewSigner(settings config.Settings, now func() time.Time) *Signer {
	return &Signer{issuer: cmp.Or(settings.Base(), "breakwater"), now: now, keys: sync.OnceValue(func() (keys []jose.JSONWebKey) {
		for _, seed := range settings.SecretKey.Derive("signing key for identity") {
			keys = append(keys, keyFrom(seed))
		}
		return keys
	})}
}

func keyFrom(seed []byte) jose.JSONWebKey {
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil { // one seed in four billion is not below the order of the curve
		next := sha256.Sum256(seed)
		return keyFrom(next[:])
	}
	key := jose.JSONWebKey{Key: private, Algorithm: string(jose.ES256), Use: "sig"}
	thumbprint, _ := key.Thumbprint(crypto.SHA256) // it fails only for an unknown type of key
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return key
}

// PublicKeys returns a key for each of the gateway's secret keys.
func (s *Signer) PublicKeys() jose.JSONWebKeySet {
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, key := range s.keys() {
		set.Keys = append(set.Keys, key.Public())
	}
	return set
}

// Header names one caller to one upstream. It implements upstream.Authorizer.
type Header struct {
	signer   *Signer
	audience string
	// caller is nil for the gateway's own requests.
	caller *caller.Caller
}

// For returns the header of the gateway's own requests to the upstream at an address.
// The audience is that address without its user and its query, which may be secret.
func (s *Signer) For(address string) Header {
	if u, err := url.Parse(address); err == nil {
		address = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
	}
	return Header{signer: s, audience: address}
}

// As returns the header for a caller's requests to the same upstream.
func (h Header) As(c *caller.Caller) Header {
	h.caller = c
	return h
}

// Authorize implements upstream.Authorizer.
func (h Header) Authorize(_ context.Context, req *http.Request, _ []byte) error {
	s, now := h.signer, h.signer.now()
	token, cached := s.signed.Get(h)
	if !cached || now.Sub(token.at) > reuseFor {
		text, err := h.sign(now)
		if err != nil {
			return &upstream.Error{Fault: upstream.NoCredentials, Description: "cannot be told who is calling, since the gateway cannot sign", Err: err}
		}
		token = signedToken{text, now}
		s.signed.Put(h, token)
	}
	req.Header = req.Header.Clone()
	req.Header[config.IdentityHeader] = []string{token.text}
	return nil
}

type claims struct {
	jwt.Claims
	Email  string   `json:"email,omitempty"`
	Groups []string `json:"groups"`
}

func (h Header) sign(now time.Time) (string, error) {
	keys := h.signer.keys()
	if len(keys) == 0 {
		return "", secret.ErrNoKey
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: keys[0]}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	who := caller.Person{Name: Checks}
	if h.caller != nil {
		who = h.caller.Person
	}
	return jwt.Signed(signer).Claims(claims{
		Claims: jwt.Claims{
			Issuer: h.signer.issuer, Subject: string(who.Name), Audience: jwt.Audience{h.audience},
			IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(lifetime)),
		},
		Email: who.Email, Groups: append([]string{}, who.Groups...),
	}).Serialize()
}
