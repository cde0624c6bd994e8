package config

import "crypto/sha256"

// Role is what someone may do in the dashboard and the admin API.
type Role string

// The roles. The zero value is none.
const (
	RoleViewer Role = "viewer"
	RoleAdmin  Role = "admin"
)

// Includes reports whether r allows all that other does.
func (r Role) Includes(other Role) bool { return r == RoleAdmin || r == other || other == "" }

var role = oneOf(RoleAdmin, RoleViewer)

// Admin is a holder of keys for the dashboard and the admin API.
type Admin struct {
	Name string
	// Keys are SHA-256 digests.
	Keys [][sha256.Size]byte
	Role Role
}

// Groups holds the rules for each group of an issuer. Everyone is in the group "*".
type Groups map[string]Rules

// SSO names the OpenID Connect provider at which people sign in.
type SSO struct {
	Issuer string
	// ClientSecret is "" for a public client.
	ClientID, ClientSecret string
	// Scopes is nil if the gateway is to choose them.
	Scopes []string
	// AuthParams are added to the authorization request. An empty value leaves a parameter out.
	AuthParams  map[string]string
	GroupsClaim string
	Groups      Groups
}
