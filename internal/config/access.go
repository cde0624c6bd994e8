package config

import (
	"cmp"
	"crypto/sha256"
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
	// JWT.Issuer is "" unless JWTs are accepted, and SSO.Issuer is "" unless people can sign in.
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
	// AllowReadOnly allows only the read-only tools among those that it matches. With read_only, it takes the place of Allow.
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
