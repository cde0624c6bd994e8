// Package oauthclient knows the programs that ask the gateway for tokens. All are public clients, which have no secret.
//
// Nothing is stored about a client, so registering cannot fill the store. A client's id is one of
// three things: the URL of its metadata document, its registered metadata in encoded form, or the fixed id of the CLI.
package oauthclient

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode"
)

const (
	maxNameLength = 80
	maxRedirects  = 10
)

// CLI is the id of `breakwater signin`.
const CLI = "breakwater-cli"

// Invalid says why a client or its metadata is not accepted.
type Invalid string

func (i Invalid) Error() string { return string(i) }

// Client is a program that may ask people for consent.
type Client struct {
	ID string
	// Name is the client's own claim, and may be "".
	Name string
	// Publisher is the host that serves the client's metadata document. It is "" for any other client.
	Publisher string

	redirects []string
}

// Fingerprint stands for a client's id, which may be long, in tokens and records.
type Fingerprint string

// FingerprintOf returns the fingerprint of an id.
func FingerprintOf(id string) Fingerprint {
	sum := sha256.Sum256([]byte(id))
	return Fingerprint(base64.RawURLEncoding.EncodeToString(sum[:16]))
}

// Find returns the client with an id. The error is an Invalid.
func Find(ctx context.Context, id string, documents *Documents) (Client, error) {
	switch {
	case id == CLI:
		return Client{ID: id, Name: "Breakwater command line", redirects: []string{"http://127.0.0.1/callback"}}, nil
	case strings.HasPrefix(id, registeredPrefix):
		return registered(id)
	case strings.HasPrefix(id, "https://"):
		return documents.client(ctx, id)
	default:
		return Client{}, errUnknown
	}
}

const errUnknown = Invalid("client_id is neither the result of a registration nor the https address of a metadata document")

// Metadata is what a client says about itself (RFC 7591), as far as the gateway reads it.
type Metadata struct {
	Name      string   `json:"client_name,omitempty"`
	Redirects []string `json:"redirect_uris"`
}

// check returns the metadata with a name that is safe to show.
func (m Metadata) check() (Metadata, error) {
	if len(m.Redirects) == 0 || len(m.Redirects) > maxRedirects {
		return m, BadRedirect(fmt.Sprintf("redirect_uris must be a list of 1 to %d addresses", maxRedirects))
	}
	for _, address := range m.Redirects {
		if _, err := parseRedirect(address); err != nil {
			return m, err
		}
	}
	// Invisible characters could reorder the page's own words.
	visible := strings.Map(func(c rune) rune {
		if unicode.IsGraphic(c) {
			return c
		}
		return ' '
	}, m.Name)
	m.Name = strings.TrimSpace(fmt.Sprintf("%.*s", maxNameLength, strings.Join(strings.Fields(visible), " ")))
	return m, nil
}
