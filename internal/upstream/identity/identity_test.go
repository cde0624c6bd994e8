package identity

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/testkit"
)

func signerWith(t *testing.T, clock *testkit.Clock, keys string) *Signer {
	ring, err := secret.Parse(keys)
	require.NoError(t, err)
	return NewSigner(config.Settings{SecretKey: ring}, clock.Now)
}

// verified returns the claims of the header's JWT, checked with a signer's public keys.
func verified(t *testing.T, h Header, by *Signer) (c claims, _ error) {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
	require.NoError(t, h.Authorize(t.Context(), req, nil))
	token, err := jwt.ParseSigned(req.Header.Get(config.IdentityHeader), []jose.SignatureAlgorithm{jose.ES256})
	require.NoError(t, err)
	err = token.Claims(by.PublicKeys(), &c)
	return c, err
}

func TestJWTNamesTheCallerAndTheUpstreamWithoutItsSecrets(t *testing.T) {
	clock := testkit.NewClock()
	s := signerWith(t, clock, secret.NewKey())
	header := s.For("https://user:hush@orders.example/mcp?key=hush").As(caller.Named("bot"))
	for range 12 {
		c, err := verified(t, header, s)
		require.NoError(t, err)
		require.Equal(t, []string{"breakwater", "bot", "https://orders.example/mcp"}, append([]string{c.Issuer, c.Subject}, c.Audience...))
		require.GreaterOrEqual(t, c.Expiry.Time().Sub(clock.Now()), 59*time.Second)
		clock.Advance(50 * time.Second)
	}
}

func TestEachStepOfARotationVerifiesTheOneBefore(t *testing.T) {
	clock, before, after := testkit.NewClock(), secret.NewKey(), secret.NewKey()
	steps := []string{before, before + "," + after, after + "," + before, after}
	for i := range len(steps) - 1 {
		a, b := signerWith(t, clock, steps[i]), signerWith(t, clock, steps[i+1])
		_, err := verified(t, a.For("https://a"), b)
		require.NoError(t, err)
		_, err = verified(t, b.For("https://a"), a)
		require.NoError(t, err)
		require.True(t, b.PublicKeys().Keys[0].IsPublic())
	}
	_, err := verified(t, signerWith(t, clock, before).For("https://a"), signerWith(t, clock, after))
	require.Error(t, err)
}
