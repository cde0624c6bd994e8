package config

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// Hidden stands for a secret.
const Hidden = "[redacted]"

var (
	userInfo   = regexp.MustCompile(`^([^/]*//)[^/?#]*@`)
	queryValue = regexp.MustCompile(`([?&#](?:[^=&#]*=)?)[^&#]+`)
	// Hosted servers often put a key in the path.
	longSegment = regexp.MustCompile(`[^/]/[\w=~%+-]{24,}`)
)

// RedactURL hides a URL's user, password and query values, and any part of
// its path that looks like a key. It also takes one
// that still has a ${VAR} in it.
func RedactURL(text string) string {
	text = userInfo.ReplaceAllString(text, "${1}"+Hidden+"@")
	if i := strings.IndexAny(text, "?#"); i >= 0 {
		text = text[:i] + queryValue.ReplaceAllString(text[i:], "${1}"+Hidden)
	}
	for _, key := range keysInPath(text) {
		text = strings.ReplaceAll(text, key, Hidden)
	}
	return text
}

func keysInPath(url string) (keys []string) {
	for _, match := range longSegment.FindAllString(url, -1) {
		if _, segment, _ := strings.Cut(match, "/"); strings.ContainsAny(segment, "0123456789") {
			keys = append(keys, segment)
		}
	}
	return keys
}

// Scrub hides the connection's secrets in text that quotes its upstream, which may have echoed them.
func (c Connection) Scrub(text string) string {
	secrets := append(keysInPath(c.URL), c.OAuth.ClientSecret)
	for _, value := range c.Headers {
		_, afterScheme, _ := strings.Cut(value, " ")
		secrets = append(secrets, value, afterScheme)
	}
	if u, err := url.Parse(c.URL); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)), u.User.Username(), password)
		for pair := range strings.SplitSeq(u.RawQuery, "&") {
			_, encoded, _ := strings.Cut(pair, "=")
			secrets = append(secrets, encoded)
		}
		for _, values := range u.Query() {
			secrets = append(secrets, values...)
		}
	}
	return Hide(text, secrets...)
}

// Hide replaces each of the secrets in text.
func Hide(text string, secrets ...string) string {
	const shortest = 6 // anything shorter is more likely a word than a secret
	for _, secret := range secrets {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, Hidden)
		}
	}
	return text
}

// Fingerprint changes with the connection's credentials. It is too short to confirm a guess at them.
func (c Connection) Fingerprint() string {
	sum := sha256.Sum256(fmt.Append(nil, c.Headers, c.ClientCert, c.SigV4, c.OAuth))
	return hex.EncodeToString(sum[:3])
}
