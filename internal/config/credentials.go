package config

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
)

// CredentialMode says whose credentials a call carries to its upstream.
type CredentialMode string

// The values of credentials. The zero value is SharedCredentials.
const (
	SharedCredentials    CredentialMode = "shared"
	PerCallerCredentials CredentialMode = "per_caller"
)

// IdentityMode says how an upstream is told who is calling.
type IdentityMode string

// The values of identity. The zero value is NoIdentity.
const (
	NoIdentity  IdentityMode = "none"
	IdentityJWT IdentityMode = "jwt"
)

const (
	// IdentityHeader carries the JWT of identity: jwt.
	IdentityHeader = "Breakwater-Identity"
	// SecretPlaceholder stands for the caller's secret in the values of caller_headers.
	SecretPlaceholder = "{secret}"
)

// PerCaller reports whether each call carries its own caller's credentials.
func (u *Upstream) PerCaller() bool { return u.CredentialMode == PerCallerCredentials }

// NeedsSecretKey returns a key of the upstream that cannot work without BREAKWATER_SECRET_KEY, or "".
func (u *Upstream) NeedsSecretKey() (key string) {
	switch {
	case !reflect.ValueOf(u.OAuth).IsZero():
		return "oauth"
	case u.PerCaller():
		return "credentials"
	case u.IdentityMode == IdentityJWT:
		return "identity"
	}
	return ""
}

func (u *Upstream) addCallerHeader(v value) error {
	if u.CallerHeaders == nil {
		u.CallerHeaders = map[string]string{}
	}
	if !strings.Contains(v.text, SecretPlaceholder) {
		return errors.New("its value must contain " + SecretPlaceholder + "; put a header that is the same for all callers under headers")
	}
	if http.CanonicalHeaderKey(v.key) == "Host" {
		return errors.New("a caller cannot choose this header; remove it")
	}
	return setHeader(u.CallerHeaders, v.key)(v)
}

// checkCredentials returns the key that does not fit the upstream's other settings, and why.
func (u *Upstream) checkCredentials() (key string, err error) {
	switch {
	case u.IdentityMode == IdentityJWT && u.Bridged != nil:
		return "identity", errors.New("identity: jwt needs a streamable HTTP server, since a bridge passes on no headers; set identity: none")
	case u.IdentityMode == IdentityJWT && u.SessionMode == Shared:
		return "identity", errors.New("identity: jwt cannot be combined with session_mode: shared, which puts all callers into the session of the checks; remove one of them")
	case !u.PerCaller() && len(u.CallerHeaders) > 0:
		return "caller_headers", errors.New("caller_headers needs credentials: per_caller")
	case !u.PerCaller():
		return "", nil
	case u.Bridged != nil:
		return "credentials", errors.New("credentials: per_caller needs a streamable HTTP server, since a bridge has one set of credentials; set credentials: shared")
	case u.SessionMode == Shared:
		return "credentials", errors.New("credentials: per_caller cannot be combined with session_mode: shared, which puts all callers into one session; remove one of them")
	case u.SigV4.Service != "":
		return "credentials", errors.New("credentials: per_caller cannot be combined with aws_sigv4, which signs each call as the gateway; use identity: jwt to name the caller")
	case u.OAuth.Grant == ClientCredentials && len(u.CallerHeaders) == 0:
		return "credentials", errors.New("credentials: per_caller cannot be combined with the client_credentials grant, in which no person signs in; remove oauth.grant, or add caller_headers")
	}
	return "", nil
}

// sharedSecretWarning names the operator's secrets that a call would carry beside its caller's own, or returns "". The upstream
// may then run the call as the operator. The secrets are not removed, since a proxy in front of the upstream may need them on every call.
func (u *Upstream) sharedSecretWarning() string {
	if !u.PerCaller() {
		return ""
	}
	var shared []string
	for _, name := range slices.Sorted(maps.Keys(u.Headers)) {
		if _, replaced := u.CallerHeaders[name]; namesSecret(name) && name != "Authorization" && !replaced {
			shared = append(shared, "the header "+name)
		}
	}
	if address, err := url.Parse(u.URL); err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(address.Query())), namesSecret) {
		shared = append(shared, "the query of its url")
	}
	if shared == nil {
		return ""
	}
	return fmt.Sprintf("callers' calls also carry %s; if the upstream takes that as a credential, they may run as the operator", strings.Join(shared, " and "))
}
