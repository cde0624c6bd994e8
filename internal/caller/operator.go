package caller

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// Operator is someone who uses the dashboard or the admin API.
type Operator struct {
	Person
	// Role is "" for someone who is known, but may not use them.
	Role config.Role
}

// Operator returns the holder of an admin's key, of a JWT or of one of the gateway's own tokens.
func (d *Directory) Operator(ctx context.Context, credential string) (found Operator, _ error) {
	digest := sha256.Sum256([]byte(credential))
	for _, admin := range d.Access().Admins {
		for _, key := range admin.Keys {
			if subtle.ConstantTimeCompare(digest[:], key[:]) == 1 {
				found = Operator{Person{Name: session.Caller(admin.Name)}, admin.Role}
			}
		}
	}
	if found.Role != "" {
		return found, nil
	}
	c, err := d.Identify(ctx, credential)
	if err != nil {
		return Operator{}, err
	}
	if !c.IsPerson() {
		return Operator{}, ErrUnknownKey
	}
	c.Revocation.Sync(ctx)
	if c.Revocation.Revoked() {
		return Operator{}, ErrRevoked
	}
	return Operator{c.Person, c.Role}, nil
}
