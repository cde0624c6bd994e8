package oauthclient

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

const (
	registeredPrefix = "bwc_"
	// maxIDSize keeps an authorization request within proxies' limits on URLs.
	maxIDSize = 2048
)

// registration is what a registered client's id holds. It needs no signature, since anyone may register any metadata.
type registration struct {
	Metadata
	// Nonce keeps two installations of one program from using each other's tokens.
	Nonce string `json:"nonce"`
}

// Register returns the id for a client's metadata, and the metadata as it was accepted. The error is an Invalid or a BadRedirect.
func Register(m Metadata) (id string, accepted Metadata, err error) {
	if m, err = m.check(); err != nil {
		return "", m, err
	}
	encoded, err := json.Marshal(registration{m, rand.Text()[:16]})
	id = registeredPrefix + base64.RawURLEncoding.EncodeToString(encoded)
	if len(id) > maxIDSize {
		return "", m, Invalid(fmt.Sprintf("client_name and redirect_uris are too long; together they may have about %d bytes", maxIDSize*2/3))
	}
	return id, m, err
}

func registered(id string) (Client, error) {
	var r registration
	encoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(id, registeredPrefix))
	if err != nil || len(id) > maxIDSize || json.Unmarshal(encoded, &r) != nil {
		return Client{}, errUnknown
	}
	m, err := r.check()
	if err != nil {
		return Client{}, errUnknown
	}
	return Client{ID: id, Name: m.Name, redirects: m.Redirects}, nil
}
