package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/egress"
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
	Secret        string     `json:"client_secret,omitempty"`
	SecretExpires int64      `json:"client_secret_expires_at,omitempty"`
	AuthMethod    authMethod `json:"token_endpoint_auth_method,omitempty"`

	// Issuer is the identity of the server that knows this client.
	Issuer string `json:"issuer,omitempty"`
	// Redirect is set for a client that was registered dynamically.
	Redirect string `json:"redirect,omitempty"`
	// RegisteredFor has the scopes of the login that registered the client, and Scope those that the issuer has limited it to.
	RegisteredFor string `json:"registered_for,omitempty"`
	Scope         string `json:"scope,omitempty"`
}

// Description is what the gateway says about itself as a client (RFC 7591).
type Description struct {
	ID              string     `json:"client_id,omitempty"`
	Name            string     `json:"client_name"`
	Redirects       []string   `json:"redirect_uris"`
	Grants          []string   `json:"grant_types"`
	ResponseTypes   []string   `json:"response_types"`
	AuthMethod      authMethod `json:"token_endpoint_auth_method"`
	ApplicationType string     `json:"application_type"`
	Scope           string     `json:"scope,omitempty"`
}

// Describe returns the client ID metadata document of a gateway with the given public URL.
func Describe(base string) Description {
	d := Description{
		ID: base + ClientPath, Name: "Breakwater", Redirects: []string{base + CallbackPath},
		Grants: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, AuthMethod: authNone, ApplicationType: "web",
	}
	if u, err := url.Parse(base); err == nil && config.Loopback(u.Hostname()) {
		d.ApplicationType = "native"
	}
	return d
}

// configuredClient returns the client from the config, unless it is known to be another issuer's.
func (a authServer) configuredClient(srv server, known client) (client, error) {
	id, issuer := a.Connection.OAuth.ClientID, srv.identity()
	issuerChanged := known.Issuer != "" && issuer != "" && known.Issuer != issuer
	if known.ID == id && issuerChanged {
		return client{}, permanent("its issuer has changed from %.200q to %.200q, and oauth.client_id belongs to the former; "+
			"if it holds there too, run `breakwater reregister %s`", known.Issuer, issuer, a.Key.Name())
	}
	return client{ID: id, Issuer: issuer}, nil
}

// chooseClient returns a client for a grant: by preference the configured client, then one that is
// registered already, then a metadata document, then a new registration.
func (a authServer) chooseClient(ctx context.Context, g grant, r record, l loginRequest) (client, error) {
	settings, srv := a.Connection.OAuth, g.Server
	canUseOwnDocument := srv.ReadsClientURLs && strings.HasPrefix(l.base, "https://")
	ownDocument := client{ID: l.base + ClientPath, Issuer: srv.identity()}
	switch {
	case settings.ClientID != "":
		return a.configuredClient(srv, r.Registered)
	case settings.ClientMetadataURL != "" && (srv.ReadsClientURLs || settings.AuthURL != ""):
		return client{ID: settings.ClientMetadataURL, Issuer: srv.identity()}, nil
	case a.registrationHolds(g, r, l.base):
		return r.Registered, nil
	case canUseOwnDocument && srv.RegistrationURL == "":
		return ownDocument, nil
	case canUseOwnDocument && !l.reregister && a.issuerCanReach(ctx, srv, l.base):
		return ownDocument, nil
	case srv.RegistrationURL != "":
		return a.register(ctx, g, l.base)
	default:
		return client{}, permanent("its issuer does not register clients by itself; "+
			"register one with the redirect URI %s, and set oauth.client_id", l.base+CallbackPath)
	}
}

// registrationHolds reports whether the client that was registered last can be used for g.
func (a authServer) registrationHolds(g grant, r record, base string) bool {
	known := r.Registered
	expires := known.SecretExpires != 0 && a.Now().Add(loginTimeout).Unix() >= known.SecretExpires
	if known.Issuer != g.Server.identity() || known.Redirect != base+CallbackPath || expires {
		return false
	}
	registered := strings.Fields(known.RegisteredFor + " " + known.Scope)
	needsOtherScopes := slices.ContainsFunc(g.Scopes, func(scope string) bool { return !slices.Contains(registered, scope) })
	unlimited := known.Scope == "" && r.Client.ID == known.ID // the client has signed in, and the issuer has named no limit
	return unlimited || !needsOtherScopes
}

// issuerCanReach reports whether the gateway's address is as public as the issuer's, which has to fetch its metadata document.
func (a authServer) issuerCanReach(ctx context.Context, srv server, base string) bool {
	issuer := a.zoneOf(ctx, srv.TokenURL)
	return issuer != egress.Public || a.zoneOf(ctx, base) == egress.Public
}

// registration is an issuer's answer to a Description.
type registration struct {
	client
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

func (a authServer) register(ctx context.Context, g grant, base string) (client, error) {
	srv, scope := g.Server, strings.Join(g.Scopes, " ")
	httpClient, err := a.Network.Client(a.Connection, srv.Zone)
	if err != nil {
		return client{}, err
	}
	d := Describe(base)
	// Issuers disagree on whether client_id belongs in the form beside a Basic header, so a secret in the form is the safer choice.
	d.ID, d.AuthMethod, d.Scope = "", preferred(srv.AuthMethods, authNone, authPost, authBasic), scope
	send := func() (registration, int, error) {
		request, _ := json.Marshal(d) //nolint:errchkjson // strings
		return Fetch[registration](ctx, httpClient, srv.RegistrationURL, string(request))
	}
	got, status, err := send()
	if d.Scope != "" && (status == http.StatusBadRequest || status == http.StatusForbidden) {
		d.Scope = "" // some issuers do not let a client choose its scopes
		got, status, err = send()
	}
	advice := fmt.Sprintf("register a client with the redirect URI %s, and set oauth.client_id", d.Redirects[0])
	registered := status/100 == 2 && got.ID != ""
	switch {
	case !registered && srv.guessed:
		return client{}, ErrNotOffered
	case err != nil:
		return client{}, withAdvice(err, "if that lasts, "+advice)
	case !registered:
		return client{}, permanent("its issuer did not register the gateway (HTTP %d, %.200q); %s", status, strings.TrimSpace(got.Error+" "+got.Description), advice)
	}
	got.Issuer, got.Redirect, got.RegisteredFor = srv.identity(), d.Redirects[0], scope
	got.AuthMethod = cmp.Or(got.AuthMethod, d.AuthMethod)
	return got.client, nil
}
