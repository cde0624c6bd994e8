package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
)

// The gateway's own OAuth routes, below its public URL.
const (
	CallbackPath = "/oauth/callback"
	ClientPath   = "/.well-known/oauth-client"
)

// client is the gateway's identity at one issuer. Its JSON form is stored.
type client struct {
	ID string `json:"client_id,omitempty"`
	// Secret is "" if the config holds it.
	Secret        string `json:"client_secret,omitempty"`
	SecretExpires int64  `json:"client_secret_expires_at,omitempty"`
	AuthMethod    string `json:"token_endpoint_auth_method,omitempty"`

	Issuer string `json:"issuer,omitempty"`
	// Redirect is set for a client that was registered dynamically.
	Redirect string `json:"redirect,omitempty"`
}

// Description is what the gateway says about itself as a client (RFC 7591).
type Description struct {
	ID              string   `json:"client_id,omitempty"`
	Name            string   `json:"client_name"`
	Redirects       []string `json:"redirect_uris"`
	Grants          []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	AuthMethod      string   `json:"token_endpoint_auth_method"`
	ApplicationType string   `json:"application_type"`
}

// Describe returns the client ID metadata document of a gateway with the given public URL.
func Describe(base string) Description {
	d := Description{
		ID: base + ClientPath, Name: "Breakwater", Redirects: []string{base + CallbackPath},
		Grants: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, AuthMethod: "none", ApplicationType: "web",
	}
	if u, err := url.Parse(base); err == nil && config.Loopback(u.Hostname()) {
		d.ApplicationType = "native"
	}
	return d
}

// configuredClient returns the client from the config, unless it is known to be another issuer's.
func (a authServer) configuredClient(srv server, known client) (client, error) {
	id := a.Connection.OAuth.ClientID
	if known.ID == id && known.Issuer != "" && srv.Issuer != "" && known.Issuer != srv.Issuer {
		return client{}, permanent("its issuer has changed from %.200q to %.200q, and oauth.client_id belongs to the former; "+
			"if it holds there too, run `breakwater reregister %s`", known.Issuer, srv.Issuer, a.Key.Name())
	}
	return client{ID: id, Issuer: srv.Issuer}, nil
}

// chooseClient returns a client for the server: by preference the configured client, then a metadata document, then a registered client.
func (a authServer) chooseClient(ctx context.Context, srv server, known client, base string) (client, error) {
	settings := a.Connection.OAuth
	secretValid := known.SecretExpires == 0 || a.Now().Add(loginTimeout).Unix() < known.SecretExpires
	switch {
	case settings.ClientID != "":
		return a.configuredClient(srv, known)
	case settings.ClientMetadataURL != "" && (srv.ReadsClientURLs || srv.Issuer == ""):
		return client{ID: settings.ClientMetadataURL, Issuer: srv.Issuer}, nil
	case known.Issuer == srv.Issuer && known.Redirect == base+CallbackPath && secretValid:
		return known, nil
	case srv.RegistrationURL != "":
		return a.register(ctx, srv, base)
	case srv.ReadsClientURLs && strings.HasPrefix(base, "https://"):
		return client{ID: base + ClientPath, Issuer: srv.Issuer}, nil
	default:
		return client{}, permanent("its issuer does not register clients by itself; "+
			"register one with the redirect URI %s, and set oauth.client_id", base+CallbackPath)
	}
}

func (a authServer) register(ctx context.Context, srv server, base string) (client, error) {
	httpClient, err := a.Network.Client(a.Connection, srv.Zone)
	if err != nil {
		return client{}, err
	}
	d := Describe(base)
	d.ID, d.AuthMethod = "", preferred(srv.AuthMethods, "none", basic, post)
	request, _ := json.Marshal(d) //nolint:errchkjson // strings
	type answer struct {
		client
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	got, status, err := Fetch[answer](ctx, httpClient, srv.RegistrationURL, string(request))
	switch {
	case err != nil:
		return client{}, err
	case status/100 != 2 || got.ID == "":
		return client{}, permanent("its issuer did not register the gateway (HTTP %d, %.200q); register a client with the redirect URI %s, and set oauth.client_id",
			status, strings.TrimSpace(got.Error+" "+got.Description), d.Redirects[0])
	}
	got.Issuer, got.Redirect, got.AuthMethod = srv.Issuer, d.Redirects[0], cmp.Or(got.AuthMethod, d.AuthMethod)
	return got.client, nil
}

// The ways to send a client secret.
const (
	basic = "client_secret_basic"
	post  = "client_secret_post"
)

// preferred returns the first of the choices that is offered, and otherwise the first.
func preferred(offered []string, choices ...string) string {
	return choices[max(slices.IndexFunc(choices, func(choice string) bool { return slices.Contains(offered, choice) }), 0)]
}
