package caller

import (
	"strings"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// These methods find a caller without its credential, for an operator.

// Configured returns the caller of that name in the config, or nil. The name may be that of the anonymous caller.
func (d *Directory) Configured(name session.Caller) *Caller {
	set := d.current.Load()
	for _, k := range set.keys {
		if k.caller.Name == name {
			return k.caller
		}
	}
	if name == session.Anonymous {
		return set.anonymous
	}
	return nil
}

// HasKeyFor reports whether the config gives a caller of that name a key.
func (d *Directory) HasKeyFor(name session.Caller) bool {
	return name != session.Anonymous && d.Configured(name) != nil
}

// MayHoldJWT reports whether a token of the jwt issuer could identify a caller of that name.
func (d *Directory) MayHoldJWT(name session.Caller) bool {
	issuer, subject, _ := strings.Cut(string(name), "#")
	return issuer != "" && subject != "" && issuer == d.Access().JWT.Issuer
}

// SignedIn returns the caller that a person becomes by signing in with sso.
func (d *Directory) SignedIn(p Person) *Caller {
	rules, _ := p.rulesUnder(d.Access().SSO.Groups) // without a group, the rules allow nothing
	return &Caller{Person: p, Rules: rules}
}

// MemberOf returns a caller who is in only the given group of sso, or else of jwt. It is nil if neither has that group.
func (d *Directory) MemberOf(group string) *Caller {
	member := Person{Name: session.Caller("group:" + group), Groups: []string{group}}
	for _, groups := range []config.Groups{d.Access().SSO.Groups, d.Access().JWT.Groups} {
		if _, exists := groups[group]; exists {
			rules, _ := member.rulesUnder(groups) // they may allow nothing
			return &Caller{Person: member, Rules: rules}
		}
	}
	return nil
}
