package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/registry"
)

// Callers manages what is stored about each caller.
type Callers struct {
	Store     callerdata.Store
	Directory *caller.Directory
	Grants    *grant.Service
	Upstreams *Upstreams
	Sessions  *Sessions
}

// Me describes who has sent a request. Name is "" without a valid credential. Role is "" if the request may not use the admin API.
type Me struct {
	Name  session.Caller `json:"name,omitempty"`
	Email string         `json:"email,omitempty"`
	Role  config.Role    `json:"role,omitempty"`
	// SSO is set if people can get a role by signing in.
	SSO bool `json:"sso"`
	// ClientAuth is how an MCP client says who is calling: "oauth", "key" or "none".
	ClientAuth string `json:"client_auth"`
	// PublicURL is where clients reach the gateway, or "" if that is not set.
	PublicURL string `json:"public_url,omitempty"`
}

// Caller is someone who has signed in, or has connected an account.
type Caller struct {
	Name  session.Caller `json:"name"`
	Email string         `json:"email,omitempty"`
	// Clients is how many programs are signed in as the caller, and Accounts names the upstreams that it has connected.
	Clients  int      `json:"clients"`
	Accounts []string `json:"accounts"`
}

// CallerQuery picks a page of callers.
type CallerQuery struct {
	// Search is a part of a name or of an email, in any letter case.
	Search string
	Cursor string
	Limit  int
}

// CallerPage holds callers, in the order of their names.
type CallerPage struct {
	Callers []Caller `json:"callers"`
	// Next is "" at the end. A page that has one may still be short, or empty.
	Next string `json:"next,omitempty"`
}

// List returns a page of callers.
func (c *Callers) List(ctx context.Context, q CallerQuery) (CallerPage, error) {
	found, next, err := c.search(ctx, q)
	if err == nil {
		err = c.Upstreams.Registry.Sync(ctx)
	}
	if err != nil {
		return CallerPage{}, err
	}
	clients, err := c.Grants.Counts(ctx, callerdata.NamesOf(found)...)
	if err != nil {
		return CallerPage{}, err
	}
	accounts, err := c.Upstreams.Registry.Accounts.Connected(ctx, callerdata.NamesOf(found)...)
	if err != nil {
		return CallerPage{}, err
	}
	page := CallerPage{Callers: make([]Caller, len(found)), Next: next}
	for i, listed := range found {
		page.Callers[i] = Caller{listed.Name, listed.Email, clients[i], []string{}}
		for _, u := range c.upstreamsAt(accounts[i]) {
			page.Callers[i].Accounts = append(page.Callers[i].Accounts, u.Name)
		}
	}
	return page, nil
}

// search goes through at most maxScan callers from the cursor on.
func (c *Callers) search(ctx context.Context, q CallerQuery) (found []callerdata.Listed, next string, _ error) {
	search, next := strings.ToLower(q.Search), q.Cursor
	for range maxScan / MaxLimit {
		page, err := c.Store.Page(ctx, session.Caller(next), MaxLimit)
		if err != nil {
			return nil, "", err
		}
		for _, listed := range page {
			if strings.Contains(strings.ToLower(string(listed.Name)+"\x00"+listed.Email), search) {
				if len(found) == q.Limit {
					return found, next, nil
				}
				found = append(found, listed)
			}
			next = string(listed.Name)
		}
		if len(page) < MaxLimit {
			return found, "", nil
		}
	}
	return found, next, nil
}

// upstreamsAt returns the upstreams with these keys that still exist and still take callers' own accounts.
func (c *Callers) upstreamsAt(keys []breaker.Key) (upstreams []*registry.Upstream) {
	for _, key := range keys {
		if u := c.Upstreams.Registry.Find(key.Name()); u != nil && u.Key == key && u.Credentials.Accounts != nil {
			upstreams = append(upstreams, u)
		}
	}
	return upstreams
}

// Remove ends all that a caller has: the sign-ins of its clients and browsers, its sessions, and its accounts at upstreams.
func (c *Callers) Remove(ctx context.Context, name session.Caller) error {
	ctx = context.WithoutCancel(ctx)
	revocations := c.Directory.Revocations
	if err := revocations.Revoke(ctx, revocation.Caller(string(name))); err != nil {
		return err
	}
	if err := c.Grants.EndAll(ctx, name, "an operator has removed the person"); err != nil {
		return err
	}
	hadSessions, err := c.Sessions.endAllOf(ctx, name) // while there are still credentials to end them with
	if err == nil {
		err = c.disconnectAll(ctx, name)
	}
	if err != nil {
		return err
	}
	listed, err := c.Store.Erase(ctx, name)
	if err == nil && !listed && !hadSessions && !c.Directory.HasKeyFor(name) {
		return NotFound(fmt.Sprintf("nothing is stored for a caller named %.300q; a person's name is ISSUER#SUBJECT, as the list of callers shows it", name))
	}
	return errors.Join(err, revocations.Revoke(ctx, revocation.Credentials(string(name))))
}

// disconnectAll has the issuers revoke a caller's tokens. The tokens are erased whether or not that works.
func (c *Callers) disconnectAll(ctx context.Context, name session.Caller) error {
	accounts, err := c.Upstreams.Registry.Accounts.Connected(ctx, name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	var running errgroup.Group
	running.SetLimit(maxParallel)
	for _, u := range c.upstreamsAt(accounts[0]) {
		running.Go(func() error { return u.Credentials.Accounts.Of(name).Disconnect(ctx) })
	}
	_ = running.Wait()
	return nil
}

// Account names one caller's account at one upstream.
type Account struct {
	Upstream string
	Caller   session.Caller
}

// PutToken stores a token, or the secret for caller_headers, that an operator has obtained for a caller such as a bot.
func (c *Callers) PutToken(ctx context.Context, a Account, issued oauth.Issued, clientID string) (Upstream, error) {
	return c.change(ctx, a, func(ctx context.Context, account *percaller.Account) error {
		return account.PutToken(ctx, issued, clientID)
	})
}

// PutSecret stores a caller's secret for caller_headers.
func (c *Callers) PutSecret(ctx context.Context, a Account, secret string) (Upstream, error) {
	return c.change(ctx, a, func(ctx context.Context, account *percaller.Account) error {
		if !account.TakesSecret() {
			return &config.FieldError{Field: "secret", Message: "the upstream has no caller_headers; send a token as access_token"}
		}
		return account.PutSecret(ctx, secret)
	})
}

// Logout disconnects a caller's account.
func (c *Callers) Logout(ctx context.Context, a Account) (Upstream, error) {
	return c.change(ctx, a, func(ctx context.Context, account *percaller.Account) error { return account.Disconnect(ctx) })
}

func (c *Callers) change(ctx context.Context, a Account, change func(context.Context, *percaller.Account) error) (Upstream, error) {
	up, err := c.Upstreams.current(ctx, a.Upstream)
	switch {
	case err != nil:
		return Upstream{}, err
	case !up.PerCaller():
		return Upstream{}, &Conflict{Message: "all callers share the upstream's credentials; leave out caller, or set credentials: per_caller"}
	case up.Credentials.Accounts == nil:
		return Upstream{}, noOAuthError(up)
	}
	if err := c.checkExists(ctx, a.Caller); err != nil {
		return Upstream{}, err
	}
	limited, cancel := upstream.WithTimeout(ctx, checkTimeout, "the limit for changing an account")
	defer cancel()
	if err := change(limited, up.Credentials.Accounts.Of(a.Caller)); errors.Is(err, percaller.ErrBadSecret) {
		return Upstream{}, &config.FieldError{Field: "secret", Message: err.Error()}
	} else if err != nil {
		return Upstream{}, signInError(up, err)
	}
	return c.Upstreams.describe(ctx, a.Upstream)
}

// checkExists keeps a mistyped name from becoming a caller. Nothing is stored about the holders of JWTs, so any name from their issuer passes.
func (c *Callers) checkExists(ctx context.Context, name session.Caller) error {
	if c.Directory.HasKeyFor(name) || c.Directory.MayHoldJWT(name) {
		return nil
	}
	for _, kind := range []callerdata.Kind{callerdata.Grants, callerdata.Credentials} {
		if stored, err := c.Store.All(ctx, kind, name); err != nil || len(stored[0]) > 0 {
			return err
		}
	}
	return NotFound(fmt.Sprintf("there is no caller named %.300q; give a name under callers, or ISSUER#SUBJECT as the list of callers shows it", name))
}
