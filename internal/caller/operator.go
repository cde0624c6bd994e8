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
	// Role is "" for a person who has been identified, but may use neither.
	Role config.Role
}

// Operator returns the holder of an admin's key, of a JWT or of one of the gateway's own tokens.
func (d *Directory) Operator(ctx context.Context, credential string) (Operator, error) {
	if admin := d.adminWithKey(sha256.Sum256([]byte(credential))); admin.Role != "" {
		return admin, nil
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

// adminWithKey returns an operator without a role if no admin has the key.
func (d *Directory) adminWithKey(digest [sha256.Size]byte) (found Operator) {
	for _, admin := range d.Access().Admins {
		for _, key := range admin.Keys {
			if subtle.ConstantTimeCompare(digest[:], key[:]) == 1 {
				found = Operator{Person{Name: session.Caller(admin.Name)}, admin.Role}
			}
		}
	}
	return found
}
