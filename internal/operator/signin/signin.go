// Package signin gets the command line a token from a gateway that has sso, through the browser, and keeps it fresh.
package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/people/authserver"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/upstream/oauth"
)

const (
	// Wait is how long a person has for signing in.
	Wait           = 10 * time.Minute
	requestTimeout = 25 * time.Second
)

// Gateway is the sign-in to one gateway.
type Gateway struct {
	// URL is the gateway's address, as the user has given it.
	URL *url.URL
}

func (g Gateway) base() string {
	return config.OriginOf(g.URL) + strings.TrimSuffix(g.URL.EscapedPath(), "/")
}

func (g Gateway) client(redirect string) *oauth2.Config {
	return &oauth2.Config{ClientID: oauthclient.CLI, RedirectURL: redirect, Endpoint: oauth2.Endpoint{
		TokenURL: g.base() + authserver.TokenPath, AuthStyle: oauth2.AuthStyleInParams,
	}}
}

var httpClient = &http.Client{
	Timeout:       requestTimeout,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func withClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, httpClient)
}

// issuer returns the gateway's public URL, which has to equal g.URL. Otherwise a server could have the user sign in
// to another gateway, and collect the token. Two loopback addresses count as equal, since one machine has several names.
func (g Gateway) issuer(ctx context.Context) (string, error) {
	m, status, err := oauth.Fetch[struct{ Issuer string }](ctx, httpClient, g.base()+authserver.MetadataPath, "")
	if err != nil {
		return "", fmt.Errorf("cannot reach the gateway at %s (BREAKWATER_URL): %w", g.base(), err)
	}
	public, err := url.Parse(m.Issuer)
	switch {
	case status != http.StatusOK || err != nil || public.Host == "":
		return "", fmt.Errorf("the gateway at %s has no sso; set BREAKWATER_ADMIN_TOKEN to the admin token or to an admin's key", g.base())
	case Gateway{public}.base() == g.base(), config.Loopback(public.Hostname()) && config.Loopback(g.URL.Hostname()):
		return m.Issuer, nil
	default:
		return "", fmt.Errorf("the gateway says that its public address is %.200q; if you trust that, set BREAKWATER_URL to it", m.Issuer)
	}
}

// SignIn calls invite with the address at which the person signs in, waits for that, and saves the token. It ends the sign-in that it replaces.
func (g Gateway) SignIn(ctx context.Context, invite func(address string)) error {
	issuer, err := g.issuer(ctx)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	client, state, verifier := g.client("http://"+listener.Addr().String()+"/callback"), rand.Text(), oauth2.GenerateVerifier()
	client.Endpoint.AuthURL = issuer + authserver.AuthorizePath
	invite(client.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", issuer+string(caller.AdminAndMCP))))
	answer, err := awaitAnswer(ctx, listener, state)
	switch {
	case err != nil:
		return err
	case answer.Get("iss") != issuer:
		return errors.New("the answer does not come from this gateway")
	case answer.Has("error"):
		return fmt.Errorf("you are not signed in: %.200q", answer.Get("error_description"))
	}
	token, err := client.Exchange(withClient(ctx), answer.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return fmt.Errorf("get the token: %w", err)
	}
	if earlier, _ := g.load(); earlier != nil {
		_ = g.revoke(ctx, earlier) // if this fails, the person can still revoke it at /account
	}
	return g.save(token)
}

// awaitAnswer serves the listener until the browser brings the answer with the given state, and returns its query.
func awaitAnswer(ctx context.Context, listener net.Listener, state string) (url.Values, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, Wait, errors.New("nobody has signed in within 10 minutes"))
	defer cancel()
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != state {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "You can close this page, and go back to the terminal.\n")
		select {
		case answers <- r.URL.Query():
		default: // the page has been reloaded
		}
	})}
	go func() { _ = server.Serve(listener) }() // it ends with Shutdown
	defer func() {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(brief)
	}()
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Token returns a valid access token, or "" if there is no sign-in, or it has ended.
func (g Gateway) Token(ctx context.Context) (string, error) {
	saved, err := g.load()
	if err != nil || saved == nil {
		return "", err
	} else if saved.Valid() {
		return saved.AccessToken, nil
	}
	token, err := g.client("").TokenSource(withClient(ctx), saved).Token()
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	hasEnded := answered && (refusal.ErrorCode == "invalid_grant" || refusal.Response.StatusCode == http.StatusNotFound)
	if hasEnded {
		return "", g.remove()
	} else if err != nil {
		return "", fmt.Errorf("refresh the sign-in to %s: %w", g.base(), err)
	}
	return token.AccessToken, g.save(token)
}

// SignOut has the gateway revoke the sign-in, and then drops it. It reports whether there was one.
func (g Gateway) SignOut(ctx context.Context) (wasSignedIn bool, _ error) {
	saved, err := g.load()
	if err != nil || saved == nil {
		return false, err
	}
	if err := g.revoke(ctx, saved); err != nil {
		return true, fmt.Errorf("you are still signed in, since the gateway has not revoked the token: %w", err)
	}
	return true, g.remove()
}

func (g Gateway) revoke(ctx context.Context, token *oauth2.Token) error {
	form := url.Values{"token": {token.RefreshToken}, "client_id": {oauthclient.CLI}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.base()+authserver.RevokePath, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	res, err := httpClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK && res.StatusCode != http.StatusNotFound { // a gateway without sso takes no token anyway
		return fmt.Errorf("it answered HTTP %d", res.StatusCode)
	}
	return nil
}
