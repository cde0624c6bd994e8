package sso

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
)

// rediscoverAfter is how long the provider's metadata and keys are used before they are fetched again.
const rediscoverAfter = time.Hour

// discovered is what a provider has published about itself.
type discovered struct {
	metadata
	issuer   string
	provider *oidc.Provider
	http     *http.Client
	at       time.Time
}

// metadata holds the fields that package oidc does not read.
type metadata struct {
	Scopes      []string `json:"scopes_supported"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	SendsIssuer bool     `json:"authorization_response_iss_parameter_supported"`
}

// client is the gateway as the provider's client, for one step of a sign-in.
type client struct {
	*discovered
	settings config.SSO
	oauth    oauth2.Config
	now      func() time.Time
}

// context makes the libraries use the gateway's HTTP client.
func (d *discovered) context(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, d.http)
}

// client discovers the provider when it is first needed, so that starting an instance does not wait for it.
func (p *Provider) client(ctx context.Context) (*client, error) {
	settings := p.Config()
	p.mu.Lock()
	d := p.known
	p.mu.Unlock()
	if d == nil || d.issuer != settings.Issuer || p.Now().Sub(d.at) > rediscoverAfter {
		var err error
		if d, err = p.discover(ctx, settings.Issuer); err != nil {
			return nil, err
		}
		p.mu.Lock()
		p.known = d
		p.mu.Unlock()
	}
	endpoint := d.provider.Endpoint()
	endpoint.AuthStyle = oauth2.AuthStyleInParams // left to guess, the library would send a single-use token twice
	if settings.ClientSecret != "" && (d.AuthMethods == nil || slices.Contains(d.AuthMethods, "client_secret_basic")) {
		endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	oauth := oauth2.Config{ClientID: settings.ClientID, ClientSecret: settings.ClientSecret, Endpoint: endpoint, RedirectURL: p.PublicURL + CallbackPath}
	return &client{d, settings, oauth, p.Now}, nil
}

// Check fails unless the provider's metadata can be used.
func (p *Provider) Check(ctx context.Context) error {
	_, err := p.discover(ctx, p.Config().Issuer)
	return err
}

func (p *Provider) discover(ctx context.Context, issuer string) (d *discovered, err error) {
	d = &discovered{issuer: issuer, at: p.Now()}
	if d.http, err = egress.System().Client(config.Connection{}, egress.Anywhere); err != nil {
		return nil, err
	}
	d.http.Timeout = Timeout // package oidc fetches keys outside the request's context
	d.provider, err = oidc.NewProvider(d.context(ctx), issuer)
	if mismatch, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return nil, Unavailable(fmt.Sprintf("the provider calls itself %.200q; set sso.issuer to exactly that", mismatch.Discovered))
	}
	if err == nil {
		err = d.provider.Claims(&d.metadata)
	}
	if err != nil {
		return nil, Unavailable(fmt.Sprintf("the metadata of sso.issuer cannot be read: %.200s", err))
	}
	for _, address := range []string{d.provider.Endpoint().AuthURL, d.provider.Endpoint().TokenURL} {
		allowedPlain := strings.HasPrefix(address, "http://") && !strings.HasPrefix(issuer, "https:") // such an issuer is on loopback
		if !strings.HasPrefix(address, "https://") && !allowedPlain {
			return nil, Unavailable("the metadata of sso.issuer lacks a secure authorization_endpoint or token_endpoint")
		}
	}
	return d, nil
}
