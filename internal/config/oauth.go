package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Grant is the OAuth grant type that obtains an upstream's first token.
type Grant string

// The grants. The zero value is AuthorizationCode.
const (
	AuthorizationCode Grant = "authorization_code"
	ClientCredentials Grant = "client_credentials"
)

// OAuth holds the settings that discovery cannot find. All are optional.
type OAuth struct {
	ClientID, ClientSecret string
	Scopes                 []string
	Grant                  Grant
	ClientMetadataURL      string
	AuthURL, TokenURL      string
	// Issuer is the authorization server to trust, whichever one the upstream names.
	Issuer   string
	Resource Resource
	// AuthParams are added to the authorization request. TokenParams are added to every token request, and may hold secrets.
	AuthParams, TokenParams map[string]string
}

// Resource is the issuer's name for an upstream (RFC 8707). The zero value stands for the discovered name.
type Resource string

// NoResource leaves the resource parameter out.
const NoResource Resource = "false"

// Or returns the value of the resource parameter, or "" if none is to be sent.
func (r Resource) Or(discovered string) string {
	if r == NoResource {
		return ""
	}
	return cmp.Or(string(r), discovered)
}

func resource(v value) (Resource, error) {
	switch send, err := flag(v); {
	case err != nil:
		return Resource(v.text), nil //nolint:nilerr // any other text is the resource itself
	case send:
		return "", nil
	default:
		return NoResource, nil
	}
}

func (o *OAuth) keys() map[string]setter {
	return map[string]setter{
		"client_id":           into(&o.ClientID, anyText),
		"client_secret":       into(&o.ClientSecret, anyText),
		"grant":               into(&o.Grant, oneOf(AuthorizationCode, ClientCredentials)),
		"client_metadata_url": into(&o.ClientMetadataURL, address("https")),
		"auth_url":            into(&o.AuthURL, address("http", "https")),
		"token_url":           into(&o.TokenURL, address("http", "https")),
		"scopes":              func(v value) error { return addScopes(&o.Scopes, v) },
		"issuer":              into(&o.Issuer, address("http", "https")),
		"resource":            into(&o.Resource, resource),
		"auth_params":         addParam(&o.AuthParams, reservedAuthParams),
		"token_params":        addParam(&o.TokenParams, reservedTokenParams),
	}
}

// The gateway sets these parameters itself, or they would override those that it sets.
var (
	reservedTokenParams = []string{
		"client_id", "client_secret", "redirect_uri", "resource", "state", "grant_type", "code", "refresh_token",
		"code_verifier", "code_challenge", "code_challenge_method",
	}
	reservedAuthParams = slices.Concat(reservedTokenParams, []string{"scope", "response_type", "response_mode", "request", "request_uri"})
	// keyForParam maps a reserved parameter to the oauth key that sets it.
	keyForParam = map[string]string{"client_id": "client_id", "client_secret": "client_secret", "resource": "resource", "scope": "scopes", "grant_type": "grant"}
	paramName   = regexp.MustCompile(`^[!-~]{1,100}$`)
)

// addSSOParam is the setter of sso.auth_params. It refuses nonce too, allows resource, and suggests no oauth key in its errors.
func addSSOParam(params *map[string]string) setter {
	return func(v value) error {
		name := strings.ToLower(v.key)
		reserved := name == "nonce" || slices.Contains(reservedAuthParams, name)
		if reserved && name != "resource" {
			return errors.New("the gateway manages this parameter; remove it")
		}
		return addParam(params, nil)(v)
	}
}

func addParam(params *map[string]string, reserved []string) setter {
	return func(v value) error {
		name := strings.ToLower(v.key) // some servers ignore case
		switch {
		case !paramName.MatchString(v.key):
			return errors.New("a parameter's name has 1 to 100 ASCII characters, and no space")
		case slices.Contains(reserved, name) && keyForParam[name] != "":
			return fmt.Errorf("the gateway manages this parameter; set oauth.%s instead", keyForParam[name])
		case slices.Contains(reserved, name):
			return errors.New("the gateway manages this parameter, and the sign-in's security depends on it; remove it")
		}
		if *params == nil {
			*params = map[string]string{}
		}
		(*params)[v.key] = v.text
		return nil
	}
}

// fingerprinted returns the text that stands for the settings in Connection.Fingerprint. Fingerprints are
// stored, and compared by older and newer releases, so a key that was added later appears only if it is set.
func (o OAuth) fingerprinted() string {
	text := fmt.Sprintf("{%s %s %v %s %s %s %s}", o.ClientID, o.ClientSecret, o.Scopes, o.Grant, o.ClientMetadataURL, o.AuthURL, o.TokenURL)
	if len(o.Issuer)+len(o.Resource)+len(o.AuthParams)+len(o.TokenParams) > 0 {
		text += fmt.Sprintf("%q %q %q %q", o.Issuer, o.Resource, o.AuthParams, o.TokenParams)
	}
	return text
}

// Secrets returns the client secret and the values of TokenParams.
func (o OAuth) Secrets() []string {
	return slices.AppendSeq([]string{o.ClientSecret}, maps.Values(o.TokenParams))
}

// ValidScope reports whether OAuth allows text as the name of a scope.
func ValidScope(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' })
}

func addScopes(scopes *[]string, v value) error {
	for scope := range strings.FieldsSeq(v.text) {
		if !ValidScope(scope) {
			return fmt.Errorf("%q is not a scope", v.written)
		}
		*scopes = append(*scopes, scope)
	}
	return nil
}

func (u *Upstream) checkOAuth() error {
	callersSignIn := u.PerCaller() && len(u.CallerHeaders) == 0 // fixed credentials then serve only the checks
	switch o := u.OAuth; {
	case u.HasFixedCredentials() && !callersSignIn && !reflect.ValueOf(o).IsZero():
		return errors.New("oauth cannot be combined with an Authorization header, aws_sigv4, or a user in the url")
	case o.Grant == ClientCredentials && (o.ClientID == "" || o.ClientSecret == ""):
		return errors.New("the client_credentials grant needs oauth.client_id and oauth.client_secret")
	case o.ClientID == "" && o.ClientSecret != "":
		return errors.New("oauth.client_id is missing")
	}
	return nil
}
