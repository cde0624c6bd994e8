package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"example.com/breakwater/internal/fleet/secret"
)

// Check fails if a config conflicts with the settings.
func (s Settings) Check(cfg Config) error {
	if cfg.Access.JWT.Issuer != "" && s.Exposed() && s.PublicURL == nil {
		return errors.New("jwt needs BREAKWATER_PUBLIC_URL, to tell clients where to get a token")
	}
	errs := []error{s.checkKeys(cfg.Access), s.checkSSO(cfg.Access.SSO)}
	if len(cfg.History.Arguments) > 0 && s.SecretKey.Empty() {
		errs = append(errs, fmt.Errorf("history.arguments encrypts the arguments that it keeps, but %w", secret.ErrNoKey))
	}
	for _, u := range cfg.Upstreams {
		if err := s.checkUpstream(u); err != nil {
			errs = append(errs, fmt.Errorf("upstream %q: %w", u.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (s Settings) checkKeys(access Access) error {
	hasToken := func(keys [][sha256.Size]byte) bool {
		return slices.ContainsFunc([]string{s.AdminToken, s.ViewerToken}, func(token string) bool {
			return token != "" && slices.Contains(keys, sha256.Sum256([]byte(token)))
		})
	}
	const format = "%s %q has the admin or viewer token as its key; make another with `breakwater keygen`"
	for _, c := range access.Callers {
		if hasToken(c.Keys) {
			return fmt.Errorf(format, "caller", c.Name)
		}
	}
	for _, a := range access.Admins {
		if hasToken(a.Keys) {
			return fmt.Errorf(format, "admin", a.Name)
		}
	}
	return nil
}

func (s Settings) checkSSO(sso SSO) (err error) {
	if sso.Issuer == "" {
		return nil
	}
	switch {
	case s.PublicURL == nil:
		err = errors.New("sso needs BREAKWATER_PUBLIC_URL, the address at which people's browsers reach the gateway, such as https://mcp.example.com")
	case s.PublicURL.Scheme != "https" && !Loopback(s.PublicURL.Hostname()):
		err = errors.New("sso needs a BREAKWATER_PUBLIC_URL that begins with https://, unless it is on loopback")
	}
	if s.SecretKey.Empty() {
		err = errors.Join(err, fmt.Errorf("sso encrypts the tokens that it issues, but %w", secret.ErrNoKey))
	}
	return err
}

// checkUpstream returns a *FieldError if an upstream needs a setting that is not there.
func (s Settings) checkUpstream(u Upstream) error {
	switch {
	case u.PerCaller() && s.SecretKey.Empty():
		return &FieldError{"credentials", "credentials: per_caller encrypts each caller's secrets, but " + secret.ErrNoKey.Error()}
	case u.PerCaller() && s.Exposed() && s.PublicURL == nil:
		return &FieldError{"credentials", "credentials: per_caller needs BREAKWATER_PUBLIC_URL, for the link to the page where callers connect"}
	case u.IdentityMode == IdentityJWT && s.SecretKey.Empty():
		return &FieldError{"identity", "identity: jwt signs with a key that comes from the secret key, but " + secret.ErrNoKey.Error()}
	}
	return nil
}

var errNoCallers = &FieldError{"credentials", "credentials: per_caller needs to know who is calling; add sso, jwt or callers with keys to the config"}

// CheckAdded returns a *FieldError if an upstream that is about to be added to a config could not work.
func (s Settings) CheckAdded(cfg Config, u Upstream) error {
	if u.PerCaller() && !cfg.Access.identifiesCallers() {
		return errNoCallers
	}
	return s.checkUpstream(u)
}

// CheckStart does what Check does, and also requires callers if the gateway is exposed or has per-caller credentials.
// A running gateway accepts a config without callers, so that the last key can be revoked.
func (s Settings) CheckStart(cfg Config) error {
	perCaller := slices.IndexFunc(cfg.Upstreams, func(u Upstream) bool { return u.PerCaller() })
	needsCallers := perCaller >= 0 || s.Exposed() && !s.AllowAnonymous
	const openToAnyone = "the gateway would be reachable from other machines, and anyone could call its upstreams; add sso, callers or jwt to its config"
	switch {
	case !needsCallers || cfg.Access.identifiesCallers():
		return s.Check(cfg)
	case cfg.Access.Configured && cfg.Problem != "":
		return errors.New("nobody could call this gateway: " + cfg.Problem)
	case perCaller >= 0:
		return fmt.Errorf("upstream %q: %w", cfg.Upstreams[perCaller].Name, errNoCallers)
	case s.Lambda: // the AWS stack has no parameter for BREAKWATER_ALLOW_ANONYMOUS
		return errors.New(openToAnyone)
	default:
		return errors.New(openToAnyone + ", or set BREAKWATER_ALLOW_ANONYMOUS=true if that is intended")
	}
}
