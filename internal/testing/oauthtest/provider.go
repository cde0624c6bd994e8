package oauthtest

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Provider is a company's OpenID Connect provider, with the one client ClientID. Its refresh tokens work once.
// A browser says who it is with the cookie "person", and is sent back at once.
type Provider struct {
	*Issuer

	mu     sync.Mutex
	people map[string]string // the claims, by subject
	logins map[string]login  // by code or refresh token
}

type login struct{ subject, nonce, challenge, scope string }

// StartProvider returns a running provider that knows nobody.
func StartProvider(tb testing.TB, now func() time.Time) *Provider {
	tb.Helper()
	p := &Provider{Issuer: Start(tb, now), people: map[string]string{}, logins: map[string]login{}}
	p.Describe(fmt.Sprintf(`{"userinfo_endpoint":"%s/userinfo","id_token_signing_alg_values_supported":["ES256"],`+
		`"scopes_supported":["openid","email","offline_access"]}`, p.URL))
	p.On("/authorize", p.authorize)
	p.On("/token", p.Token)
	return p
}

// Set gives a person these claims, which are a JSON object. With "" the person has left.
func (p *Provider) Set(subject, claims string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.people[subject] = claims
}

// Hire adds a person with an email at example.com, and with groups.
func (p *Provider) Hire(subject string, groups ...string) {
	claims, _ := sjson.Set(fmt.Sprintf(`{"email":"%s@example.com"}`, subject), "groups", append([]string{}, groups...))
	p.Set(subject, claims)
}

func (p *Provider) remember(l login) string {
	secret := rand.Text()
	p.logins[secret] = l
	p.Issuer.mu.Lock()
	defer p.Issuer.mu.Unlock()
	p.secrets = append(p.secrets, secret)
	return secret
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := r.URL.Query()
	answer := url.Values{"state": {q.Get("state")}, "iss": {p.URL}}
	if person, err := r.Cookie("person"); err == nil && p.people[person.Value] != "" && q.Get("client_id") == ClientID {
		answer.Set("code", p.remember(login{person.Value, q.Get("nonce"), q.Get("code_challenge"), q.Get("scope")}))
	} else {
		answer.Set("error", "access_denied")
	}
	http.Redirect(w, r, q.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

// Token gives the token endpoint's default answer, so that a script can fall back on it.
func (p *Provider) Token(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	presented, proof := r.PostFormValue("code")+r.PostFormValue("refresh_token"), sha256.Sum256([]byte(r.PostFormValue("code_verifier")))
	l := p.logins[presented]
	if id, secret, _ := r.BasicAuth(); id != ClientID || secret != ClientSecret {
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"error":"invalid_client"}`)
		return
	}
	delete(p.logins, presented)
	if p.people[l.subject] == "" || l.challenge != "" && l.challenge != encode(proof[:]) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"error":"invalid_grant","error_description":"%s is not valid"}`, presented)
		return
	}
	claims := p.people[l.subject]
	for name, value := range map[string]string{"sub": l.subject, "aud": ClientID, "nonce": l.nonce} {
		if !gjson.Get(claims, name).Exists() {
			claims, _ = sjson.Set(claims, name, value)
		}
	}
	body := fmt.Sprintf(`{"token_type":"Bearer","access_token":%q,"id_token":%q`, p.remember(login{}), p.JWT(claims))
	if strings.Contains(l.scope, "offline_access") {
		body += fmt.Sprintf(`,"refresh_token":%q`, p.remember(login{subject: l.subject, scope: l.scope}))
	}
	_, _ = io.WriteString(w, body+"}")
}
