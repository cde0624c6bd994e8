package grant

import (
	"strings"

	"example.com/breakwater/internal/fleet/secret"
)

const refreshTokenPrefix = "bwr_"

// sealer encrypts the codes and refresh tokens that clients hold. They open only
// at the gateway that has issued them, and neither kind can pass for the other.
type sealer struct {
	keys      secret.Keyring
	publicURL string
}

func (s sealer) codeLabel() string         { return "authorization code of " + s.publicURL }
func (s sealer) refreshTokenLabel() string { return "refresh token of " + s.publicURL }

func (s sealer) sealCode(c code) (string, error) {
	return secret.SealToken(s.keys, c, s.codeLabel())
}

func (s sealer) openCode(text string) (code, error) {
	c, err := secret.OpenJSON[code](s.keys, text, s.codeLabel())
	if err != nil {
		return c, Invalid("the code is not one that this gateway has issued")
	}
	return c, nil
}

func (s sealer) sealRefreshToken(t refreshToken) (string, error) {
	text, err := secret.SealToken(s.keys, t, s.refreshTokenLabel())
	return refreshTokenPrefix + text, err
}

func (s sealer) openRefreshToken(text string) (refreshToken, error) {
	t, err := secret.OpenJSON[refreshToken](s.keys, strings.TrimPrefix(text, refreshTokenPrefix), s.refreshTokenLabel())
	if err != nil {
		return t, Invalid("the refresh token is not one that this gateway has issued")
	}
	return t, nil
}
