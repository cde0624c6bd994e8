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
	// Resource is the issuer's name for the upstream (RFC 8707), and ResourceScopes the scopes that the upstream offers.
	Resource       string   `json:"resource,omitempty"`
	ResourceScopes []string `json:"resource_scopes,omitempty"`
	// Zone is the upstream's zone at the time when it named this server.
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

// discover finds the upstream's authorization server. Configured URLs take precedence over discovered ones.
func (a authServer) discover(ctx context.Context, challenge upstream.Challenge) (server, error) {
	settings := a.Connection.OAuth
	upstreamURL, err := url.Parse(a.Connection.URL)
	if err != nil {
		return server{}, permanent("its url is not valid")
	}
	upstreamURL.RawQuery, upstreamURL.Fragment = "", ""
	name := upstreamURL.String()
	if config.RedactURL(name) != name { // the URL holds a secret, and the name goes to the issuer through a browser
		name = config.OriginOf(upstreamURL)
	}
	found := server{Resource: name, Zone: a.Network.ZoneOf(ctx, upstreamURL.Hostname())}
	if settings.TokenURL != "" && (settings.AuthURL != "" || settings.Grant == config.ClientCredentials) {
		found.AuthURL, found.TokenURL = settings.AuthURL, settings.TokenURL
		return found, nil
	}
	client, err := a.Network.Client(a.Connection, found.Zone)
	if err != nil {
		return server{}, err
	}
	described, err := fetchResource(ctx, client, upstreamURL, challenge.ResourceMetadata)
	issuer := config.OriginOf(upstreamURL) // before resource metadata, an MCP server was its own issuer
	switch {
	case err == nil:
		issuer, found.Resource, found.ResourceScopes = described.Issuers[0], described.Resource, described.Scopes
	case !errors.Is(err, ErrNotOffered):
		return server{}, err
	}
	if err := checkURLs(upstreamURL, issuer); err != nil {
		return server{}, err
	}
	found.Metadata, err = FetchMetadata(ctx, client, issuer)
	if errors.Is(err, ErrNotOffered) && described.Resource != "" {
		return server{}, permanent("its issuer %.200q publishes no metadata; set oauth.auth_url and oauth.token_url", issuer)
	} else if err != nil {
		return server{}, err
	}
	if found.TokenURL == "" {
		return server{}, permanent("its issuer names no token endpoint")
	}
	err = checkURLs(upstreamURL, found.AuthURL, found.TokenURL, found.RegistrationURL, found.RevocationURL)
	found.TokenURL = cmp.Or(settings.TokenURL, found.TokenURL)
	return found, err
}

// fetchResource fetches an upstream's own metadata, from the address that its challenge named, or by default from the well-known ones.
func fetchResource(ctx context.Context, client *http.Client, upstreamURL *url.URL, named string) (resource, error) {
	root := config.OriginOf(upstreamURL) + "/.well-known/oauth-protected-resource"
	addresses := slices.Compact([]string{root + strings.TrimSuffix(upstreamURL.EscapedPath(), "/"), root})
	if named != "" {
		addresses = []string{named}
	}
	if err := checkURLs(upstreamURL, addresses...); err != nil {
		return resource{}, err
	}
	r, err := fetchFirst[resource](ctx, client, addresses)
	switch {
	case err != nil:
		return resource{}, err
	case !covers(r.Resource, upstreamURL):
		// The token would be valid for another server, and this upstream could use it there.
		return resource{}, permanent("its metadata is for the resource %.200q, which is not its url", config.RedactURL(r.Resource))
	case len(r.Issuers) == 0:
		return resource{}, permanent("its metadata names no authorization server")
	}
	return r, nil
}

// covers reports whether a resource is the upstream, or a parent path on the same server.
func covers(resource string, upstreamURL *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && config.OriginOf(u) == config.OriginOf(upstreamURL) && strings.HasPrefix(upstreamURL.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// FetchMetadata reads an issuer's metadata from the well-known addresses of OAuth and OpenID Connect.
func FetchMetadata(ctx context.Context, client *http.Client, issuer string) (Metadata, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return Metadata{}, permanent("its issuer is not a valid URL")
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, path := config.OriginOf(u), strings.TrimSuffix(u.EscapedPath(), "/")
	m, err := fetchFirst[Metadata](ctx, client, slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID}))
	if err == nil && strings.TrimSuffix(m.Issuer, "/") != strings.TrimSuffix(issuer, "/") {
		return Metadata{}, permanent("the metadata of the issuer %.200q is that of %.200q", issuer, m.Issuer)
	}
	return m, err
}

// checkURLs refuses addresses that are not HTTP URLs, or that use plain HTTP when the upstream uses HTTPS.
func checkURLs(upstreamURL *url.URL, addresses ...string) error {
	for _, address := range addresses {
		if address == "" {
			continue
		}
		switch u, err := url.Parse(address); {
		case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
			return permanent("its metadata has %.200q in place of a web address", config.RedactURL(address))
		case u.Scheme == "http" && upstreamURL.Scheme == "https":
			return permanent("its metadata leads to %.200q, which is not https", config.RedactURL(address))
		}
	}
	return nil
}
