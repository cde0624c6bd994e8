package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/egress"
)

// Metadata is what an authorization server says about itself (RFC 8414). Its JSON form is stored.
type Metadata struct {
	Issuer           string   `json:"issuer,omitempty"`
	AuthURL          string   `json:"authorization_endpoint,omitempty"`
	TokenURL         string   `json:"token_endpoint,omitempty"`
	RegistrationURL  string   `json:"registration_endpoint,omitempty"`
	RevocationURL    string   `json:"revocation_endpoint,omitempty"`
	JWKSURL          string   `json:"jwks_uri,omitempty"`
	Scopes           []string `json:"scopes_supported,omitempty"`
	AuthMethods      []string `json:"token_endpoint_auth_methods_supported,omitempty"`
	ChallengeMethods []string `json:"code_challenge_methods_supported,omitempty"`
	SendsIssuer      bool     `json:"authorization_response_iss_parameter_supported,omitempty"`
	ReadsClientURLs  bool     `json:"client_id_metadata_document_supported,omitempty"`
}

// server is where an upstream's tokens come from. Its JSON form is stored.
type server struct {
	Metadata
	// Resource is the name by which it knows the upstream (RFC 8707), and ResourceScopes what that offers.
	Resource       string   `json:"resource,omitempty"`
	ResourceScopes []string `json:"resource_scopes,omitempty"`
	// Zone is the upstream's, as it was when it named this server.
	Zone egress.Zone `json:"zone,omitempty"`
}

// resource is what an upstream says about itself (RFC 9728).
type resource struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

// ErrNotOffered is in the chain of the error for an upstream that names no authorization server.
var ErrNotOffered = errors.New("it publishes no OAuth metadata")

// discover finds the upstream's authorization server. What the config says outranks what is found.
func (s *SignIn) discover(ctx context.Context, challenge upstream.Challenge) (server, error) {
	settings := s.Connection.OAuth
	own, err := url.Parse(s.Connection.URL)
	if err != nil {
		return server{}, refused("its url is not valid")
	}
	own.RawQuery, own.Fragment = "", ""
	name := own.String()
	if config.RedactURL(name) != name { // it goes to the issuer, by way of a browser
		name = config.OriginOf(own)
	}
	found := server{Resource: name, Zone: s.Network.ZoneOf(ctx, own.Hostname())}
	if settings.TokenURL != "" && (settings.AuthURL != "" || settings.Grant == config.ClientCredentials) {
		found.AuthURL, found.TokenURL = settings.AuthURL, settings.TokenURL
		return found, nil
	}
	client, err := s.Network.Client(s.Connection, found.Zone)
	if err != nil {
		return server{}, err
	}
	described, err := describe(ctx, client, own, challenge.ResourceMetadata)
	issuer := config.OriginOf(own) // before resource metadata, an MCP server was its own issuer
	switch {
	case err == nil:
		issuer, found.Resource, found.ResourceScopes = described.Issuers[0], described.Resource, described.Scopes
	case !errors.Is(err, ErrNotOffered):
		return server{}, err
	}
	if err := secure(own, issuer); err != nil {
		return server{}, err
	}
	if found.Metadata, err = FetchMetadata(ctx, client, issuer); errors.Is(err, ErrNotOffered) && described.Resource != "" {
		return server{}, refused("its issuer %.200q publishes no metadata; set oauth.auth_url and oauth.token_url", issuer)
	} else if err != nil {
		return server{}, err
	}
	if found.TokenURL == "" {
		return server{}, refused("its issuer names no token endpoint")
	}
	err = secure(own, found.AuthURL, found.TokenURL, found.RegistrationURL, found.RevocationURL)
	found.TokenURL = cmp.Or(settings.TokenURL, found.TokenURL)
	return found, err
}

// describe fetches an upstream's own metadata, from where it has said or else from the usual places.
func describe(ctx context.Context, client *http.Client, own *url.URL, named string) (resource, error) {
	root := config.OriginOf(own) + "/.well-known/oauth-protected-resource"
	places := slices.Compact([]string{root + strings.TrimSuffix(own.EscapedPath(), "/"), root})
	if named != "" {
		places = []string{named}
	}
	if err := secure(own, places...); err != nil {
		return resource{}, err
	}
	r, err := firstOf[resource](ctx, client, places)
	switch {
	case err != nil:
		return resource{}, err
	case !covers(r.Resource, own):
		// Its token would be one for another server, which this one could then use there.
		return resource{}, refused("its metadata is for the resource %.200q, which is not its url", config.RedactURL(r.Resource))
	case len(r.Issuers) == 0:
		return resource{}, refused("its metadata names no authorization server")
	}
	return r, nil
}

// covers reports whether a resource is the upstream, or a part of its server that holds it.
func covers(resource string, own *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && config.OriginOf(u) == config.OriginOf(own) && strings.HasPrefix(own.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// FetchMetadata reads an issuer's metadata from the places that OAuth and OpenID Connect have for it.
func FetchMetadata(ctx context.Context, client *http.Client, issuer string) (Metadata, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return Metadata{}, refused("its issuer is not a valid URL")
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, path := config.OriginOf(u), strings.TrimSuffix(u.EscapedPath(), "/")
	m, err := firstOf[Metadata](ctx, client, slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID}))
	if err == nil && strings.TrimSuffix(m.Issuer, "/") != strings.TrimSuffix(issuer, "/") {
		return Metadata{}, refused("the metadata of the issuer %.200q is that of %.200q", issuer, m.Issuer)
	}
	return m, err
}

// secure refuses addresses that are not for the web, or less well protected than the upstream's own.
func secure(own *url.URL, addresses ...string) error {
	for _, address := range addresses {
		switch u, err := url.Parse(address); {
		case address == "":
		case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
			return refused("its metadata has %.200q in place of a web address", config.RedactURL(address))
		case u.Scheme == "http" && own.Scheme == "https":
			return refused("its metadata leads to %.200q, which is not https", config.RedactURL(address))
		}
	}
	return nil
}
