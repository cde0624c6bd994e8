package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/egress"
)

const (
	// optionalDiscoveryTimeout bounds a step of discovery that a login can do without.
	optionalDiscoveryTimeout = 5 * time.Second

	setIssuer    = "set oauth.issuer, or oauth.auth_url and oauth.token_url"
	setEndpoints = "set oauth.auth_url and oauth.token_url"
)

// server is where an upstream's tokens come from. Its JSON form is stored.
type server struct {
	Metadata
	// FoundUnder is the issuer whose address gave the metadata, if that is not the issuer that the metadata names.
	FoundUnder string `json:"found_under,omitempty"`
	// AnyIssuer is set if the config has other endpoints than the metadata, so that the issuer of a callback is not known.
	AnyIssuer bool `json:"any_issuer,omitempty"`
	// Resource is the issuer's name for the upstream (RFC 8707), and ResourceScopes the scopes that the upstream offers.
	Resource       string   `json:"resource,omitempty"`
	ResourceScopes []string `json:"resource_scopes,omitempty"`
	// Zone limits where this server's endpoints may be. It is the zone of the upstream or the configured issuer that named the server, as of discovery.
	Zone egress.Zone `json:"zone,omitempty"`

	// guessed is set if the endpoints are only the defaults for an upstream without metadata.
	guessed bool
}

// identity returns what a client is bound to. Any server can claim an issuer's name, so FoundUnder takes precedence.
func (s server) identity() string { return cmp.Or(s.FoundUnder, s.Issuer) }

// sent reports whether a callback with these iss parameters is from this server (RFC 9207).
func (s server) sent(iss []string) bool {
	switch {
	case s.Issuer == "" || s.AnyIssuer:
		return true
	case len(iss) == 0:
		return !s.SendsIssuer
	default:
		return len(iss) == 1 && fitsIssuer(iss[0], s.Issuer)
	}
}

// discover finds the upstream's authorization server. A configured endpoint replaces only that endpoint.
func (a authServer) discover(ctx context.Context, challenge upstream.Challenge) (server, error) {
	settings := a.Connection.OAuth
	upstreamURL, err := url.Parse(a.Connection.URL)
	if err != nil {
		return server{}, permanent("its url is not valid")
	}
	upstreamURL.RawQuery, upstreamURL.Fragment = "", ""
	configIsEnough := settings.TokenURL != "" && (settings.AuthURL != "" || a.usesClientCredentials())
	if configIsEnough {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalDiscoveryTimeout)
		defer cancel()
	}
	found, err := a.readMetadata(ctx, upstreamURL, challenge)
	if err == nil {
		return found.withEndpointsOf(settings, upstreamURL)
	}
	notOffered, origin := errors.Is(err, ErrNotOffered), config.OriginOf(upstreamURL)
	switch {
	case notOffered && hasOnlyEndpointsAt(settings, origin):
		found = found.withDefaultEndpoints(origin)
		if settings.TokenURL != "" { // the operator has said where tokens come from
			found.FoundUnder, found.guessed = "", false
		}
	case configIsEnough, notOffered && settings.TokenURL != "":
		a.Log.Debug("signing in with the configured endpoints alone", "because", a.Connection.HideCredentials(err.Error()))
		found.Metadata, found.FoundUnder = Metadata{Issuer: settings.Issuer}, ""
	case notOffered:
		return server{}, permanent("%v; set oauth.token_url too", err)
	default:
		return server{}, err
	}
	return found.withEndpointsOf(settings, upstreamURL)
}

// hasOnlyEndpointsAt reports whether every configured endpoint is at an origin. If one is elsewhere,
// the issuer is another server than the upstream, which must then get none of its codes or clients.
func hasOnlyEndpointsAt(settings config.OAuth, origin string) bool {
	return sameOrigin(cmp.Or(settings.AuthURL, origin), origin) && sameOrigin(cmp.Or(settings.TokenURL, origin), origin)
}

// readMetadata reads the upstream's metadata and then its issuer's. With an error, it returns what it has learnt of the upstream.
func (a authServer) readMetadata(ctx context.Context, upstreamURL *url.URL, challenge upstream.Challenge) (server, error) {
	trusted, origin := a.Connection.OAuth.Issuer, config.OriginOf(upstreamURL)
	found := server{Resource: upstreamURL.String(), Zone: a.Network.ZoneOf(ctx, upstreamURL.Hostname())}
	if config.RedactURL(found.Resource) != found.Resource { // the URL holds a secret, and the resource's name goes to the issuer through a browser
		found.Resource = origin
	}
	client, err := a.Network.Client(a.Connection, found.Zone)
	if err != nil {
		return found, err
	}
	described, resourceErr := a.fetchResource(ctx, client, upstreamURL, challenge.ResourceMetadata)
	if _, foreign := errors.AsType[*foreignResourceError](resourceErr); foreign {
		return found, resourceErr
	}
	if covers(described.Resource, upstreamURL) {
		found.Resource = described.Resource
	}
	found.ResourceScopes = described.Scopes

	named := origin // before resource metadata, an MCP server was its own issuer
	if len(described.Issuers) > 0 {
		named = described.Issuers[max(slices.IndexFunc(described.Issuers, func(issuer string) bool { return sameIssuer(issuer, trusted) }), 0)]
	}
	err = checkURLs(upstreamURL, named)
	if err == nil {
		found.Metadata, err = fetchMetadata(ctx, client, named, cmp.Or(trusted, named))
	}
	if !sameIssuer(named, found.Issuer) {
		found.FoundUnder = named
	}
	switch {
	case err == nil && found.FoundUnder == "":
		return found, nil
	case trusted != "":
		return a.askTrustedIssuer(ctx, found)
	case found.Issuer != "":
		return found, withAdvice(err, fmt.Sprintf("if you trust that issuer, set oauth.issuer to %.200q", found.Issuer))
	case !errors.Is(err, ErrNotOffered):
		return found, withAdvice(err, "to get past that, "+setIssuer)
	case len(described.Issuers) > 0:
		return found, permanent("its issuer %.200q publishes no metadata; %s", named, setIssuer)
	case resourceErr == nil:
		return found, permanent("its metadata names no authorization server; %s", setIssuer)
	default:
		return found, withAdvice(resourceErr, "to get past that, "+setIssuer)
	}
}

// askTrustedIssuer reads the metadata of the configured issuer from its own address, after the upstream has led elsewhere.
// found has any metadata that the upstream did lead to. Any server can claim an issuer's name, so that metadata is only the second choice.
func (a authServer) askTrustedIssuer(ctx context.Context, found server) (server, error) {
	trusted := a.Connection.OAuth.Issuer
	if mayBeOf(found.Metadata, trusted) { // an issuer's name is not always an address that the gateway can reach
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalDiscoveryTimeout)
		defer cancel()
	}
	zone := a.zoneOf(ctx, trusted)
	client, err := a.Network.Client(a.Connection, zone)
	if err != nil {
		return found, err
	}
	own, err := FetchMetadata(ctx, client, trusted)
	switch {
	case err == nil:
		found.Metadata, found.FoundUnder, found.Zone = own, "", zone
	case mayBeOf(own, trusted):
		found.Metadata, found.FoundUnder, found.Zone = own, "", zone
		found.Issuer = trusted
	case sameIssuer(found.Issuer, trusted):
		return found, nil
	case mayBeOf(found.Metadata, trusted):
		found.Issuer = trusted
	case !errors.Is(err, ErrNotOffered):
		return found, withAdvice(err, "check oauth.issuer, or "+setEndpoints)
	case found.Issuer != "":
		return found, permanent("its metadata is that of the issuer %.200q, but oauth.issuer is %.200q, which publishes none", found.Issuer, trusted)
	default:
		return found, permanent("the issuer %.200q publishes no metadata; check oauth.issuer, or %s", trusted, setEndpoints)
	}
	return found, nil
}

// mayBeOf reports whether metadata has a token endpoint, and either no name, or a name or a pattern that fits an issuer.
func mayBeOf(m Metadata, issuer string) bool {
	return m.TokenURL != "" && (m.Issuer == "" || sameIssuer(m.Issuer, issuer) || fitsIssuer(issuer, m.Issuer))
}

func (a authServer) zoneOf(ctx context.Context, address string) egress.Zone {
	u, err := url.Parse(address)
	if err != nil {
		return egress.Public
	}
	return a.Network.ZoneOf(ctx, u.Hostname())
}

// withDefaultEndpoints returns the server of an upstream without metadata, as MCP's revision 2025-03-26 has it.
func (s server) withDefaultEndpoints(origin string) server {
	s.Metadata = Metadata{AuthURL: origin + "/authorize", TokenURL: origin + "/token", RegistrationURL: origin + "/register", ChallengeMethods: []string{"S256"}}
	s.FoundUnder, s.guessed = origin, true
	return s
}

// withEndpointsOf returns the server with the configured endpoints, after checking the discovered ones that remain.
func (s server) withEndpointsOf(settings config.OAuth, upstreamURL *url.URL) (server, error) {
	if settings.TokenURL != "" {
		s = s.limitedTo(settings)
	}
	if checkURLs(upstreamURL, s.RevocationURL) != nil {
		s.RevocationURL = ""
	}
	if checkURLs(upstreamURL, s.RegistrationURL) != nil {
		s.RegistrationURL = ""
	}
	if err := checkURLs(upstreamURL, s.TokenURL); err != nil && settings.TokenURL == "" {
		return server{}, withAdvice(err, "set oauth.token_url")
	}
	if err := checkURLs(upstreamURL, s.AuthURL); err != nil && settings.AuthURL == "" && settings.Grant != config.ClientCredentials {
		return server{}, withAdvice(err, "set oauth.auth_url")
	}
	s.AuthURL, s.TokenURL = cmp.Or(settings.AuthURL, s.AuthURL), cmp.Or(settings.TokenURL, s.TokenURL)
	if s.TokenURL == "" {
		return server{}, permanent("its issuer names no token endpoint; set oauth.token_url")
	}
	return s, nil
}

// limitedTo drops what an upstream must not decide once the operator has named the token endpoint.
func (s server) limitedTo(settings config.OAuth) server {
	if !sameOrigin(s.RevocationURL, settings.TokenURL) { // it would be sent the tokens and the client's secret
		s.RevocationURL = ""
	}
	// With both endpoints fixed, no other issuer can obtain the code, and the metadata may be about another one.
	endpoint, _, _ := strings.Cut(settings.AuthURL, "?")
	s.AnyIssuer = settings.Issuer == "" && settings.AuthURL != "" && endpoint != s.AuthURL
	return s
}

func sameOrigin(a, b string) bool {
	first, errFirst := url.Parse(a)
	second, errSecond := url.Parse(b)
	return errFirst == nil && errSecond == nil && config.OriginOf(first) == config.OriginOf(second)
}
