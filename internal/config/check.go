package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

// Check fails if a config conflicts with the settings.
func (s Settings) Check(cfg Config) error {
	if cfg.Access.JWT.Issuer != "" && s.Exposed() && s.PublicURL == nil {
		return errors.New("jwt needs BREAKWATER_PUBLIC_URL, to tell clients where to get a token")
	}
	for _, c := range cfg.Access.Callers {
		for _, token := range []string{s.AdminToken, s.ViewerToken} {
			if token != "" && slices.Contains(c.Keys, sha256.Sum256([]byte(token))) {
				return fmt.Errorf("caller %q has the admin or viewer token as its key; make another with `breakwater keygen`", c.Name)
			}
		}
	}
	return nil
}

// CheckStart is Check for a gateway that is about to start: an exposed gateway also needs callers.
// A running gateway accepts a config without callers, so that the last key can be revoked.
func (s Settings) CheckStart(cfg Config) error {
	hasKeys := slices.ContainsFunc(cfg.Access.Callers, func(c Caller) bool { return c.Name != Anonymous })
	switch {
	case hasKeys, cfg.Access.JWT.Issuer != "", !s.Exposed(), s.AllowAnonymous:
		return s.Check(cfg)
	case cfg.Access.Configured && cfg.Problem != "":
		return errors.New("nobody could call this gateway: " + cfg.Problem)
	default:
		return errors.New("the gateway would be reachable from other machines, and anyone could call its upstreams; " +
			"add callers or jwt to its config, or set BREAKWATER_ALLOW_ANONYMOUS=true if that is intended")
	}
}
