package caller

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
)

// Person is what an issuer has said about someone. Its JSON form is sealed into tokens, and stored.
type Person struct {
	// Name is ISSUER#SUBJECT. A caller with a key has its name from the config, and neither email nor groups.
	Name   session.Caller `json:"name"`
	Email  string         `json:"email,omitempty"`
	Groups []string       `json:"groups,omitempty"`
}

// Shown returns the name to display: the email if there is one.
func (p Person) Shown() string {
	if p.Email != "" {
		return p.Email
	}
	return string(p.Name)
}

const (
	maxEmailSize = 254
	// maxGroupsSize keeps a sealed Person small enough for a cookie, and for the headers that proxies accept.
	maxGroupsSize = 1500
)

// PersonIn reads an issuer's claims. If the groups are too many to keep, it keeps those that have rules.
func PersonIn(claims []byte, issuer, groupsClaim string, withRules config.Groups) Person {
	p := Person{Name: session.Caller(issuer + "#" + gjson.GetBytes(claims, "sub").String())}
	email, verified := gjson.GetBytes(claims, "email").Str, gjson.GetBytes(claims, "email_verified")
	if len(email) <= maxEmailSize && (!verified.Exists() || verified.Bool()) { // anyone may have typed an unverified address
		p.Email = email
	}
	var others []string
	size := 0
	for _, group := range groupsIn(claims, groupsClaim) {
		if _, hasRules := withRules[group]; hasRules {
			p.Groups, size = append(p.Groups, group), size+len(group)+len(`"",`)
		} else {
			others = append(others, group)
		}
	}
	for _, group := range others {
		size += len(group) + len(`"",`)
		if size <= maxGroupsSize {
			p.Groups = append(p.Groups, group)
		}
	}
	return p
}

// Claim returns the claim with the given name. A name with dots may also be a path.
func Claim(claims []byte, name string) gjson.Result {
	if claim := gjson.GetBytes(claims, gjson.Escape(name)); claim.Exists() {
		return claim
	}
	return gjson.GetBytes(claims, strings.ReplaceAll(gjson.Escape(name), `\.`, "."))
}

// groupsIn reads a list, or names separated by spaces.
func groupsIn(claims []byte, name string) []string {
	claim := Claim(claims, name)
	groups := strings.Fields(claim.Str)
	for _, group := range claim.Array() {
		groups = append(groups, group.String())
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// rulesUnder returns the rules of the person's groups, and ErrNoGroup if they allow nothing.
func (p Person) rulesUnder(groups config.Groups) (config.Rules, error) {
	var own []config.Rules
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if name == "*" || slices.Contains(p.Groups, name) {
			own = append(own, groups[name])
		}
	}
	rules := combine(own)
	if !rules.AllowsAnything() && rules.Role == "" {
		return rules, ErrNoGroup
	}
	return rules, nil
}
