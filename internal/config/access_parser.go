package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// accessParser reads the sections callers, admins, jwt and sso into a config.
type accessParser struct {
	*reader
	cfg *Config
	// keyHolders describes the caller or admin who has each key.
	keyHolders map[[sha256.Size]byte]string
}

func newAccessParser(r *reader, cfg *Config) *accessParser {
	return &accessParser{reader: r, cfg: cfg, keyHolders: map[[sha256.Size]byte]string{}}
}

func (p *accessParser) callers(block entry) {
	p.cfg.Access.Configured = true
	for _, e := range p.block(block.key, block.value) {
		c, what := Caller{Name: e.key}, fmt.Sprintf("caller %.80q", e.key)
		p.checkHolderName(what, e)
		hasKey, before := false, len(p.mistakes)
		c.Rules = p.rules(what, e.value, []string{"key", "key_sha256"}, func(e entry) {
			hasKey = true
			c.Keys = append(c.Keys, p.keys(what, e)...)
		})
		switch {
		case c.Name == Anonymous && hasKey:
			p.fail(e.line, "%s stands for clients without a key, and cannot have one", what)
		case c.Name != Anonymous && !hasKey && len(p.mistakes) == before:
			p.fail(e.line, "%s needs key or key_sha256", what)
		}
		p.cfg.Access.Callers = append(p.cfg.Access.Callers, c)
	}
}

func (p *accessParser) admins(block entry) {
	p.cfg.Access.HasRoles = true
	for _, e := range p.block(block.key, block.value) {
		a, what, problem := Admin{Name: e.key, Role: RoleAdmin}, fmt.Sprintf("admin %.80q", e.key), ""
		p.checkHolderName(what, e)
		hasKey, before := false, len(p.mistakes)
		for _, e := range p.block(what, e.value) {
			switch e.key {
			case "key", "key_sha256":
				hasKey = true
				a.Keys = append(a.Keys, p.keys(what, e)...)
			case "role":
				p.scalar(&problem, what+": role", e.value, into(&a.Role, role))
			default:
				p.fail(e.line, "%s: %s", what, unknownMessage("key", e.key, []string{"key", "key_sha256", "role"}))
			}
		}
		if !hasKey && len(p.mistakes) == before {
			p.fail(e.line, "%s needs key or key_sha256", what)
		}
		p.cfg.Problem = cmp.Or(p.cfg.Problem, problem)
		if problem == "" { // a role that cannot be read may have been viewer
			p.cfg.Access.Admins = append(p.cfg.Access.Admins, a)
		}
	}
}

// checkHolderName checks the name of a caller or an admin.
func (p *accessParser) checkHolderName(what string, holder entry) {
	if !validName.MatchString(holder.key) {
		p.fail(holder.line, "%s: a name has up to 64 letters, digits, hyphens and underscores", what)
	}
}

// keys reads key or key_sha256. holder describes the caller or admin, whose keys nobody else may have.
func (p *accessParser) keys(holder string, e entry) (digests [][sha256.Size]byte) {
	p.list(&p.cfg.Problem, holder+": "+e.key, e.value, func(v value) error {
		digest, err := digestOf(e.key, v)
		if other := p.keyHolders[digest]; err == nil && other != "" && other != holder {
			err = fmt.Errorf("%s has the same key", other)
		}
		digests, p.keyHolders[digest] = append(digests, digest), holder
		return err
	})
	return digests
}

// digestOf quotes nothing in its errors, since a key may have been put in place of its digest.
func digestOf(form string, v value) (digest [sha256.Size]byte, err error) {
	if form == "key" {
		if v.text == "" || strings.ContainsFunc(v.text, func(c rune) bool { return c <= ' ' || c > '~' }) {
			return digest, errors.New("it must be printable ASCII without spaces; make one with `breakwater keygen`")
		}
		return sha256.Sum256([]byte(v.text)), nil
	}
	decoded, err := hex.DecodeString(v.text)
	if err != nil || len(decoded) != sha256.Size {
		return digest, errors.New("it must be 64 hexadecimal digits")
	}
	return [sha256.Size]byte(decoded), nil
}

// rules reads a block of rules, and passes the keys named in others to readOther. Rules that
// cannot be read in full deny everything, because the missing value may be a deny rule.
func (p *accessParser) rules(what string, n *node, others []string, readOther func(entry)) Rules {
	r, problem, readOnly := Everything(), "", false
	for _, e := range p.block(what, n) {
		list := map[string]*[]Pattern{"allow": &r.Allow, "deny": &r.Deny}[e.key]
		switch {
		case list != nil:
			*list = nil
			p.list(&problem, what+": "+e.key, e.value, func(v value) error { return addPattern(list, v) })
		case e.key == "rate_limit":
			p.scalar(&problem, what+": "+e.key, e.value, into(&r.Rate, rate))
		case e.key == "read_only":
			p.scalar(&problem, what+": "+e.key, e.value, into(&readOnly, flag))
		case slices.Contains(others, e.key):
			readOther(e)
		default:
			p.fail(e.line, "%s: %s", what, unknownMessage("key", e.key, append([]string{"allow", "deny", "read_only", "rate_limit"}, others...)))
		}
	}
	if problem != "" {
		p.cfg.Problem = cmp.Or(p.cfg.Problem, problem)
		return Rules{Deny: Everything().Allow}
	}
	if readOnly {
		r.Allow, r.AllowReadOnly = nil, r.Allow
	}
	return r
}

// groups reads the groups of jwt or sso.
func (p *accessParser) groups(what string, n *node) Groups {
	groups := Groups{}
	for _, group := range p.block(what, n) {
		var granted Role
		what := fmt.Sprintf("group %.80q", group.key)
		rules := p.rules(what, group.value, []string{"role"}, func(e entry) {
			p.cfg.Access.HasRoles = true
			p.scalar(&p.cfg.Problem, what+": role", e.value, into(&granted, role))
		})
		rules.Role = granted
		groups[group.key] = rules
	}
	return groups
}

func (p *accessParser) jwt(block entry) {
	j, problem, before := JWT{GroupsClaim: "groups"}, "", len(p.mistakes)
	for _, e := range p.block(block.key, block.value) {
		switch what := "jwt." + e.key; e.key {
		case "issuer":
			p.scalar(&problem, what, e.value, into(&j.Issuer, trustedAddress))
		case "jwks_url":
			p.scalar(&problem, what, e.value, into(&j.JWKSURL, trustedAddress))
		case "audience":
			p.list(&problem, what, e.value, func(v value) error {
				j.Audiences = append(j.Audiences, strings.Fields(v.text)...)
				return nil
			})
		case "scopes":
			p.list(&problem, what, e.value, func(v value) error { return addScopes(&j.Scopes, v) })
		case "groups_claim":
			p.scalar(&problem, what, e.value, into(&j.GroupsClaim, claimName))
		case "groups":
			j.Groups = p.groups(what, e.value)
		default:
			p.fail(e.line, "jwt: %s", unknownMessage("key", e.key, []string{"issuer", "audience", "groups", "groups_claim", "scopes", "jwks_url"}))
		}
	}
	p.cfg.Access.Configured, p.cfg.Problem = true, cmp.Or(p.cfg.Problem, problem)
	if problem != "" || len(p.mistakes) > before {
		return
	}
	if j.Issuer == "" || len(j.Audiences) == 0 || len(j.Groups) == 0 {
		p.fail(block.line, `jwt needs issuer, audience and groups; the group "*" has everyone whom the issuer knows`)
		return
	}
	p.cfg.Access.JWT = j
}

func (p *accessParser) sso(block entry) {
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
			s.Groups = p.groups(what, e.value)
		default:
			p.fail(e.line, "sso: %s", unknownMessage("key", e.key, []string{"issuer", "client_id", "client_secret", "groups", "groups_claim", "scopes", "auth_params"}))
		}
	}
	p.cfg.Access.Configured, p.cfg.Problem = true, cmp.Or(p.cfg.Problem, problem)
	p.cfg.Access.SSOUnusable = problem != ""
	if problem != "" || len(p.mistakes) > before {
		return
	}
	if s.Issuer == "" || s.ClientID == "" || len(s.Groups) == 0 {
		p.fail(block.line, `sso needs issuer, client_id and groups; the group "*" has everyone whom the provider lets in`)
		return
	}
	p.cfg.Access.SSO = s
}

var claimName = matching(".", "the name of a claim")

// trustedAddress accepts a URL whose responses cannot be changed in transit.
func trustedAddress(v value) (string, error) {
	u, err := webURL(v)
	if err == nil && u.Scheme != "https" && !Loopback(u.Hostname()) {
		err = errors.New("it must begin with https://, unless it is on loopback")
	}
	return v.text, err
}
