package config

import (
	"fmt"
	"net/url"
	"slices"
)

// Readers identifies who can read the requests that the gateway makes for an upstream. If it
// differs between two connections, the secrets of one must not be used with the other.
// A new key that decides where a request goes, or whom TLS trusts, belongs here.
// The result may contain a proxy's password.
func (c Connection) Readers() string {
	var server string
	if u, err := url.Parse(c.URL); err == nil {
		server = OriginOf(u)
	}
	readers := []string{server, c.Headers["Host"], c.Proxy, c.CA, c.OAuth.TokenURL}
	if c.OAuth.Issuer != "" { // the result is stored, so it stays the same for a connection without this key
		readers = append(readers, c.OAuth.Issuer)
	}
	return fmt.Sprintf("%q", append(readers, c.replicaOrigins()...))
}

// HasDefaultReaders reports whether a connection has only the Readers that its URL and the file's defaults give it.
func (c Config) HasDefaultReaders(conn Connection) bool {
	plain := c.defaults().Connection
	plain.URL = conn.URL
	return plain.Readers() == conn.Readers()
}

// Change applies changes to a stored definition, as Definition.With does. If the changes give the
// upstream other Readers, they have to include every secret again. The error is a *FieldError.
func (c Config) Change(name string, stored, changes Definition) (Definition, error) {
	next, err := stored.With(changes)
	if err != nil {
		return nil, err
	}
	after, err := c.Define(name, next)
	if err != nil {
		return nil, err
	}
	before, _ := c.Define(name, stored) // if this fails, the keys that were not read count as changed
	if before.Readers() == after.Readers() {
		return next, nil
	}
	exposed := slices.Clone(credentialKeys)
	mayHoldSecret := func(url string) bool { return RedactURL(url) != url || len(possibleKeysInPath(url)) > 0 }
	if mayHoldSecret(after.URL) {
		exposed = append(exposed, "url")
	}
	if slices.ContainsFunc(after.Replicas, mayHoldSecret) {
		exposed = append(exposed, "replicas")
	}
	// Only the proxy is sent its password, but another CA lets another server pose as the proxy.
	if RedactURL(after.Proxy) != after.Proxy && after.CA != before.CA {
		exposed = append(exposed, "proxy")
	}
	for _, key := range exposed {
		if next[key] != nil && (changes[key] == nil || changes.isRedacted(key)) {
			const format = "this changes who can read the upstream's requests, so give %s again with its real value, or remove it with null"
			return nil, &FieldError{key, fmt.Sprintf(format, key)}
		}
	}
	return next, nil
}
