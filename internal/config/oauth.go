package config

import (
	"errors"
	"fmt"
	"reflect"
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
	}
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

func (c Connection) checkOAuth() error {
	switch o := c.OAuth; {
	case c.HasFixedCredentials() && !reflect.ValueOf(o).IsZero():
		return errors.New("oauth cannot be combined with an Authorization header, aws_sigv4, or a user in the url")
	case o.Grant == ClientCredentials && (o.ClientID == "" || o.ClientSecret == ""):
		return errors.New("the client_credentials grant needs oauth.client_id and oauth.client_secret")
	case o.ClientID == "" && (o.ClientSecret != "" || o.AuthURL != "" && o.ClientMetadataURL == ""):
		return errors.New("oauth.client_id is missing")
	case o.AuthURL != "" && o.TokenURL == "":
		return errors.New("oauth.auth_url needs oauth.token_url")
	}
	return nil
}
