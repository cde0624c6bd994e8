package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Anonymous names the caller that sends no credential.
const Anonymous = "anonymous"

// Access says who may call what.
type Access struct {
	// Configured is set if the file has callers, jwt or sso, even if none of them can be used.
	Configured bool
	Callers    []Caller
	// JWT has an Issuer if that issuer's tokens are accepted, and SSO has one if people can sign in.
	JWT JWT
	SSO SSO
	// SSOUnusable is set if the file has sso, with a variable that is not set.
	SSOUnusable bool
	// HasRoles is set if the file has admins or gives a group a role, even if none of them can be used.
	HasRoles bool
	Admins   []Admin
}

// HasKeys reports whether any caller has a key.
func (a Access) HasKeys() bool {
	return slices.ContainsFunc(a.Callers, func(c Caller) bool { return c.Name != Anonymous })
}

func (a Access) identifiesCallers() bool {
	return a.HasKeys() || a.JWT.Issuer != "" || a.SSO.Issuer != ""
}

// HasAnonymousRules reports whether there are rules for clients without a credential.
func (a Access) HasAnonymousRules() bool {
	return slices.ContainsFunc(a.Callers, func(c Caller) bool { return c.Name == Anonymous })
}

// Caller is a holder of API keys, or Anonymous.
type Caller struct {
	Name string
	// Keys are SHA-256 digests.
	Keys [][sha256.Size]byte
	Rules
}

// JWT names the issuer whose tokens are accepted.
type JWT struct {
	Issuer    string
	Audiences []string
	// JWKSURL is discovered if it is "".
	JWKSURL string
	// Scopes are the scopes that clients should request.
	Scopes      []string
	GroupsClaim string
	Groups      Groups
}

// Rules say what a caller may use, and how often. The zero value allows nothing.
type Rules struct {
	Allow, Deny []Pattern
	// AllowReadOnly allows only those of its tools that are read-only. With read_only, the allow rules are here.
	AllowReadOnly []Pattern
	Rate          Rate
	// Role is set only for a group.
	Role Role
}

// AllowsAnything reports whether there is any allow rule.
func (r Rules) AllowsAnything() bool { return len(r.Allow)+len(r.AllowReadOnly) > 0 }

// Pattern is two globs, in which * is any text and ? any character.
type Pattern struct{ Upstream, Tool string }

// Everything returns the rules that allow all calls.
func Everything() Rules { return Rules{Allow: []Pattern{{"*", "*"}}} }

// Rate is a limit on calls. The zero value is none.
type Rate struct {
	Calls int
	Per   time.Duration
}

func (r Rate) String() string {
	per := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h", 24 * time.Hour: "d"}[r.Per]
	return strconv.Itoa(r.Calls) + "/" + cmp.Or(per, r.Per.String())
}

func (p *parser) callers(cfg *Config, block entry) {
	cfg.Access.Configured = true
	for _, e := range p.block(block.key, block.value) {
		c, what := Caller{Name: e.key}, fmt.Sprintf("caller %.80q", e.key)
		p.checkHolderName(what, e)
		hasKey, before := false, len(p.mistakes)
		c.Rules = p.rules(cfg, what, e.value, []string{"key", "key_sha256"}, func(e entry) {
			hasKey = true
			c.Keys = append(c.Keys, p.keys(cfg, what, e)...)
		})
		switch {
		case c.Name == Anonymous && hasKey:
			p.fail(e.line, "%s stands for clients without a key, and cannot have one", what)
		case c.Name != Anonymous && !hasKey && len(p.mistakes) == before:
			p.fail(e.line, "%s needs key or key_sha256", what)
		}
		cfg.Access.Callers = append(cfg.Access.Callers, c)
	}
}

// checkHolderName checks the name of a caller or an admin.
func (p *parser) checkHolderName(what string, holder entry) {
	if !validName.MatchString(holder.key) {
		p.fail(holder.line, "%s: a name has up to 64 letters, digits, hyphens and underscores", what)
	}
}

// keys reads key or key_sha256. holder describes the caller or admin, and no other may have the same key.
func (p *parser) keys(cfg *Config, holder string, e entry) (digests [][sha256.Size]byte) {
	if p.keyHolders == nil {
		p.keyHolders = map[[sha256.Size]byte]string{}
	}
	p.list(&cfg.Problem, holder+": "+e.key, e.value, func(v value) error {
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

// rules reads a block of rules, and passes the keys named in others to take. Rules that
// cannot be read in full deny everything, because the missing value may be a deny rule.
func (p *parser) rules(cfg *Config, what string, n *node, others []string, set func(entry)) Rules {
	r, problem, readOnly := Everything(), "", false
	for _, e := range p.block(what, n) {
		switch list := map[string]*[]Pattern{"allow": &r.Allow, "deny": &r.Deny}[e.key]; {
		case list != nil:
			*list = nil
			p.list(&problem, what+": "+e.key, e.value, func(v value) error { return addPattern(list, v) })
		case e.key == "rate_limit":
			p.scalar(&problem, what+": "+e.key, e.value, into(&r.Rate, rate))
		case e.key == "read_only":
			p.scalar(&problem, what+": "+e.key, e.value, into(&readOnly, flag))
		case slices.Contains(others, e.key):
			set(e)
		default:
			p.fail(e.line, "%s: %s", what, unknownMessage("key", e.key, append([]string{"allow", "deny", "read_only", "rate_limit"}, others...)))
		}
	}
	if problem != "" {
		cfg.Problem = cmp.Or(cfg.Problem, problem)
		return Rules{Deny: Everything().Allow}
	}
	if readOnly {
		r.Allow, r.AllowReadOnly = nil, r.Allow
	}
	return r
}

func addPattern(list *[]Pattern, v value) error {
	p, err := pattern(v)
	if err == nil {
		*list = append(*list, p)
	}
	return err
}

func pattern(v value) (Pattern, error) {
	if v.text == "*" {
		v.text = "*/*"
	}
	upstream, tool, _ := strings.Cut(v.text, "/")
	switch {
	case upstream == "" || tool == "":
		return Pattern{}, fmt.Errorf(`%q must have the form UPSTREAM/TOOL, such as "docs/*"`, v.written)
	case strings.ContainsAny(v.text, "[]{}, \t") || !validName.MatchString(strings.NewReplacer("*", "x", "?", "x").Replace(upstream)):
		return Pattern{}, fmt.Errorf("%q cannot match: give one pattern for each item, whose only wildcards are * and ?", v.written)
	}
	for strings.Contains(tool, "**") {
		tool = strings.ReplaceAll(tool, "**", "*")
	}
	return Pattern{upstream, tool}, nil
}

func rate(v value) (Rate, error) {
	calls, unit, _ := strings.Cut(strings.ReplaceAll(v.text, " ", ""), "/")
	per, named := map[string]time.Duration{"s": time.Second, "m": time.Minute, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[unit]
	if !named {
		per, _ = time.ParseDuration(unit)
	}
	n, err := strconv.ParseUint(calls, 10, 31)
	switch {
	case v.text == "0":
		return Rate{}, nil
	case err != nil || n == 0 || per < time.Duration(n)*time.Microsecond || per > 31*24*time.Hour:
		return Rate{}, fmt.Errorf("%q is not a rate such as 10/s, 100/m, 5000/h or 20/15m", v.written)
	}
	return Rate{int(n), per}, nil
}

func (p *parser) jwt(cfg *Config, block entry) {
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
			j.Groups = p.groups(cfg, what, e.value)
		default:
			p.fail(e.line, "jwt: %s", unknownMessage("key", e.key, []string{"issuer", "audience", "groups", "groups_claim", "scopes", "jwks_url"}))
		}
	}
	cfg.Access.Configured, cfg.Problem = true, cmp.Or(cfg.Problem, problem)
	if problem != "" || len(p.mistakes) > before {
		return
	}
	if j.Issuer == "" || len(j.Audiences) == 0 || len(j.Groups) == 0 {
		p.fail(block.line, `jwt needs issuer, audience and groups; the group "*" has everyone whom the issuer knows`)
		return
	}
	cfg.Access.JWT = j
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
