package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
)

// ErrNotOffered is in the chain of the error for an upstream that names no authorization server.
var ErrNotOffered = errors.New("it publishes no OAuth metadata")

// resource is what an upstream says about itself (RFC 9728).
type resource struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

// fetchResource fetches an upstream's own metadata, from the address that its challenge named or else from the well-known ones.
func (a authServer) fetchResource(ctx context.Context, client *http.Client, upstreamURL *url.URL, named string) (resource, error) {
	root := config.OriginOf(upstreamURL) + "/.well-known/oauth-protected-resource"
	addresses := slices.Compact([]string{root + strings.TrimSuffix(upstreamURL.EscapedPath(), "/"), root})
	unusable := checkURLs(upstreamURL, named) // behind a proxy, a server may name its own address with the wrong scheme
	if named != "" && unusable == nil {
		addresses = slices.Insert(slices.DeleteFunc(addresses, func(address string) bool { return address == named }), 0, named)
	}
	r, err := fetchFirst(ctx, client, addresses, func(r resource) error {
		switch {
		case r.Resource == "" && len(r.Issuers) == 0:
			return ErrNotOffered
		case !covers(r.Resource, upstreamURL) && a.Connection.OAuth.Resource == "":
			// The token would be valid for another server, and this upstream could use it there.
			return &foreignResourceError{permanent("its metadata is for the resource %.200q, which is not its url; "+
				"if that is the upstream's name at its issuer, set oauth.resource to it", config.RedactURL(r.Resource))}
		default:
			return nil
		}
	})
	if errors.Is(err, ErrNotOffered) {
		err = cmp.Or(unusable, err)
	}
	if err != nil {
		return resource{}, err
	}
	return r, nil
}

// foreignResourceError refuses metadata that describes another server than the upstream.
type foreignResourceError struct{ cause *Error }

func (e *foreignResourceError) Error() string { return e.cause.Message }
func (e *foreignResourceError) Unwrap() error { return e.cause }

// covers reports whether a resource is the upstream, or a parent path on the same server.
func covers(resource string, upstreamURL *url.URL) bool {
	u, err := url.Parse(resource)
	if err != nil || config.OriginOf(u) != config.OriginOf(upstreamURL) {
		return false
	}
	return strings.HasPrefix(upstreamURL.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// Metadata is what an authorization server says about itself (RFC 8414). Its JSON form is stored.
type Metadata struct {
	Issuer           string       `json:"issuer,omitempty"`
	AuthURL          string       `json:"authorization_endpoint,omitempty"`
	TokenURL         string       `json:"token_endpoint,omitempty"`
	RegistrationURL  string       `json:"registration_endpoint,omitempty"`
	RevocationURL    string       `json:"revocation_endpoint,omitempty"`
	JWKSURL          string       `json:"jwks_uri,omitempty"`
	Scopes           []string     `json:"scopes_supported,omitempty"`
	AuthMethods      []authMethod `json:"token_endpoint_auth_methods_supported,omitempty"`
	ChallengeMethods []string     `json:"code_challenge_methods_supported,omitempty"`
	SendsIssuer      bool         `json:"authorization_response_iss_parameter_supported,omitempty"`
	ReadsClientURLs  bool         `json:"client_id_metadata_document_supported,omitempty"`
}

// FetchMetadata reads an issuer's metadata from the well-known addresses of OAuth and OpenID Connect.
func FetchMetadata(ctx context.Context, client *http.Client, issuer string) (Metadata, error) {
	return fetchMetadata(ctx, client, issuer, issuer)
}

// fetchMetadata looks under one issuer's well-known addresses for the metadata of the wanted issuer.
// If it finds only another issuer's metadata, it returns that metadata with the error.
func fetchMetadata(ctx context.Context, client *http.Client, under, wanted string) (Metadata, error) {
	u, err := url.Parse(under)
	if err != nil {
		return Metadata{}, permanent("its issuer is not a valid URL")
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, path := config.OriginOf(u), strings.TrimSuffix(u.EscapedPath(), "/")
	addresses := slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID})
	return fetchFirst(ctx, client, addresses, func(m Metadata) error {
		switch {
		case m.Issuer == "" && m.TokenURL == "":
			return ErrNotOffered
		case !sameIssuer(m.Issuer, wanted):
			return permanent("the metadata of the issuer %.200q is that of %.200q", under, m.Issuer)
		default:
			return nil
		}
	})
}

func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// quotedPlaceholder finds a part such as {tenantid} in the result of regexp.QuoteMeta.
var quotedPlaceholder = regexp.MustCompile(`\\\{\w+\\\}`)

// fitsIssuer reports whether a name is the issuer's. An issuer that serves many tenants may have a placeholder, which stands for any one of them.
func fitsIssuer(name, issuer string) bool {
	pattern := quotedPlaceholder.ReplaceAllLiteralString(regexp.QuoteMeta(issuer), `[\w.-]+`)
	fits, _ := regexp.MatchString("^"+pattern+"$", name) // text that is not UTF-8 fits nothing
	return fits || name == issuer
}

// checkURLs refuses addresses that are not HTTP URLs, or that use plain HTTP when the upstream uses HTTPS.
func checkURLs(upstreamURL *url.URL, addresses ...string) error {
	for _, address := range addresses {
		if address == "" {
			continue
		}
		u, err := url.Parse(address)
		switch {
		case err != nil, u.Host == "", u.Scheme != "https" && u.Scheme != "http":
			return permanent("its metadata has %.200q in place of a web address", config.RedactURL(address))
		case u.Scheme == "http" && upstreamURL.Scheme == "https":
			return permanent("its metadata leads to %.200q, which is not https", config.RedactURL(address))
		}
	}
	return nil
}
