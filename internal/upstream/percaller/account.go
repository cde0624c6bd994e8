package percaller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/oauth"
)

// Account is one caller's credentials for one upstream. It implements upstream.Renewer.
type Account struct {
	record  *record
	headers map[string]string
}

// errNotConnected fails a request before it is sent. Sending it without a token would leave it with the operator's headers.
var errNotConnected = &upstream.Error{Fault: upstream.NotConnected, Description: "has not been connected by this caller", Unsent: true}

// Prefetch adds to reads what the account will need for a call, so that using it costs no round trip.
func (a *Account) Prefetch(reads Reader) { a.record.prefetch(reads) }

// Check returns nil if a call with this account is worth sending. Otherwise
// the error is an *upstream.Error, or says that the store is unavailable.
func (a *Account) Check(ctx context.Context) error {
	if err := a.record.load(ctx); err != nil {
		return err
	}
	if a.record.signIn.MayWork() {
		return nil
	}
	a.Reload(ctx) // the caller may have connected a moment ago
	switch {
	case a.record.signIn.MayWork():
		return nil
	case a.record.signIn.Condition() == oauth.SignedOut:
		return errNotConnected
	default:
		return &upstream.Error{Fault: upstream.Unauthorized, Description: "has a sign-in that has ended", Unsent: true}
	}
}

// Condition reads the account from the store, and returns its condition.
func (a *Account) Condition(ctx context.Context) (oauth.Condition, error) {
	err := a.record.reload(ctx)
	return a.record.signIn.Condition(), err
}

// Reload reads the account again. If the store is unavailable, this instance's copy stays.
func (a *Account) Reload(ctx context.Context) { _ = a.record.reload(ctx) }

// SignInID changes whenever the caller connects or disconnects, and not with a refresh. It is never "".
func (a *Account) SignInID() string {
	if t := a.record.StoredToken(); t != nil && t.Grant != "" {
		return t.Grant
	}
	return "none"
}

// IsReady reads whether the account is connected, with nothing known against it. It is also true if the store cannot tell.
func (a *Account) IsReady(ctx context.Context) bool {
	condition, err := a.Condition(ctx)
	return err != nil || condition == oauth.SignedIn
}

// Authorize implements upstream.Authorizer. The caller's headers replace the operator's, and the operator's Authorization is never sent.
func (a *Account) Authorize(ctx context.Context, req *http.Request, _ []byte) error {
	if err := a.record.load(ctx); err != nil {
		return &upstream.Error{Fault: upstream.IssuerUnavailable, Description: "needs this caller's credentials, which cannot be read while the gateway's store is unavailable", Unsent: true}
	}
	token, err := a.record.signIn.AccessToken(ctx)
	if err != nil {
		return err
	}
	if token == "" {
		return errNotConnected
	}
	req.Header = req.Header.Clone()
	req.Header.Del("Authorization")
	if !a.TakesSecret() {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for name, value := range a.headers {
		req.Header.Set(name, strings.ReplaceAll(value, config.SecretPlaceholder, token))
	}
	return nil
}

// Refused implements upstream.Renewer.
func (a *Account) Refused(ctx context.Context, refusal upstream.TokenRefusal) (again bool, err error) {
	if a.TakesSecret() { // the secret may have been sent in any header
		refusal.Sent, _ = a.record.signIn.AccessToken(ctx)
	}
	return a.record.signIn.Refused(ctx, refusal)
}

// Secrets implements upstream.Renewer.
func (a *Account) Secrets() []string { return a.record.signIn.Secrets() }

// TakesSecret reports whether the caller connects by entering a secret, and not with OAuth.
func (a *Account) TakesSecret() bool { return len(a.headers) > 0 }

// maxSecretSize is the most that common servers take in one header.
const maxSecretSize = 8 << 10

// ErrBadSecret refuses what cannot be sent in a header.
var ErrBadSecret = fmt.Errorf("a secret has 1 to %d characters, which are letters, digits, spaces or ASCII signs, on one line", maxSecretSize)

// PutSecret stores the secret for caller_headers, without the space that often comes with copied text.
func (a *Account) PutSecret(ctx context.Context, text string) error {
	text = strings.TrimSpace(text)
	if text == "" || len(text) > maxSecretSize || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }) {
		return ErrBadSecret
	}
	return a.record.signIn.Put(ctx, oauth.Issued{Access: text}, "")
}

// PutToken stores a token that was obtained elsewhere, as oauth.SignIn.Put does.
func (a *Account) PutToken(ctx context.Context, issued oauth.Issued, clientID string) error {
	if a.TakesSecret() {
		return a.PutSecret(ctx, issued.Access)
	}
	return a.record.signIn.Put(ctx, issued, clientID)
}

// BeginSignIn returns the address at which the caller approves. base is the gateway's public URL.
func (a *Account) BeginSignIn(ctx context.Context, logins oauth.Logins, base string) (address string, _ error) {
	invitation, err := a.record.signIn.Login(ctx, logins, base, false)
	if errors.Is(err, oauth.ErrNotOffered) {
		invitation, err = a.record.signIn.LoginWithoutMetadata(ctx, logins, base, false)
	}
	return invitation.URL, err
}

// FinishSignIn redeems the issuer's answer. It fails unless this account's caller began the sign-in.
func (a *Account) FinishSignIn(ctx context.Context, callback oauth.Callback) error {
	return a.record.signIn.Complete(ctx, callback)
}

// Disconnect drops the credentials, and asks their issuer to revoke them. If it fails, it can be repeated.
func (a *Account) Disconnect(ctx context.Context) error {
	if err := a.record.signIn.Logout(ctx); err != nil {
		return err
	}
	return a.record.eraseDormant(ctx)
}
