package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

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

func (p *parser) admins(cfg *Config, block entry) {
	cfg.Access.HasRoles = true
	for _, e := range p.block(block.key, block.value) {
		a, what, problem := Admin{Name: e.key, Role: RoleAdmin}, fmt.Sprintf("admin %.80q", e.key), ""
		p.checkHolderName(what, e)
		hasKey, before := false, len(p.mistakes)
		for _, e := range p.block(what, e.value) {
			switch e.key {
			case "key", "key_sha256":
				hasKey = true
				a.Keys = append(a.Keys, p.keys(cfg, what, e)...)
			case "role":
				p.scalar(&problem, what+": role", e.value, into(&a.Role, role))
			default:
				p.fail(e.line, "%s: %s", what, unknownMessage("key", e.key, []string{"key", "key_sha256", "role"}))
			}
		}
		if !hasKey && len(p.mistakes) == before {
			p.fail(e.line, "%s needs key or key_sha256", what)
		}
		if cfg.Problem = cmp.Or(cfg.Problem, problem); problem == "" { // the unread role may have been viewer
			cfg.Access.Admins = append(cfg.Access.Admins, a)
		}
	}
}

// groups reads the groups of jwt or sso.
func (p *parser) groups(cfg *Config, what string, n *node) Groups {
	groups := Groups{}
	for _, group := range p.block(what, n) {
		var granted Role
		what := fmt.Sprintf("group %.80q", group.key)
		rules := p.rules(cfg, what, group.value, []string{"role"}, func(e entry) {
			cfg.Access.HasRoles = true
			p.scalar(&cfg.Problem, what+": role", e.value, into(&granted, role))
		})
		rules.Role = granted
		groups[group.key] = rules
	}
	return groups
}

func (p *parser) sso(cfg *Config, block entry) {
	s, problem, before := SSO{GroupsClaim: "groups"}, "", len(p.mistakes)
	for _, e := range p.block(block.key, block.value) {
		switch what := "sso." + e.key; e.key {
		case "issuer":
			p.scalar(&problem, what, e.value, into(&s.Issuer, trustedAddress))
		case "client_id":
			p.scalar(&problem, what, e.value, into(&s.ClientID, anyText))
		case "client_secret":
			p.scalar(&problem, what, e.value, into(&s.ClientSecret, anyText))
		case "scopes":
			p.list(&problem, what, e.value, func(v value) error { return addScopes(&s.Scopes, v) })
		case "auth_params":
			p.members(&problem, what, e.value, addSSOParam(&s.AuthParams))
		case "groups_claim":
			p.scalar(&problem, what, e.value, into(&s.GroupsClaim, claimName))
		case "groups":
			s.Groups = p.groups(cfg, what, e.value)
		default:
			p.fail(e.line, "sso: %s", unknownMessage("key", e.key, []string{"issuer", "client_id", "client_secret", "groups", "groups_claim", "scopes", "auth_params"}))
		}
	}
	cfg.Access.Configured, cfg.Problem = true, cmp.Or(cfg.Problem, problem)
	cfg.Access.SSOUnusable = problem != ""
	if problem != "" || len(p.mistakes) > before {
		return
	}
	if s.Issuer == "" || s.ClientID == "" || len(s.Groups) == 0 {
		p.fail(block.line, `sso needs issuer, client_id and groups; the group "*" has everyone whom the provider lets in`)
		return
	}
	cfg.Access.SSO = s
}
