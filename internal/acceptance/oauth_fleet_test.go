package acceptance

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/redistest"
)

// oauthFleet is a fleet with a secret key and an issuer. When its test ends, no secret may have leaked.
type oauthFleet struct {
	*fleet
	issuer *oauthtest.Issuer
	key    string
}

// secretPrefix begins every secret key and argument in these tests, so that a search finds any leak.
const secretPrefix = "hush-"

func prepareOAuthFleet(t *testing.T) oauthFleet {
	t.Helper()
	f := oauthFleet{fleet: prepareFleet(t, redistest.Start), key: secret.NewKey()}
	f.issuer = oauthtest.Start(t, f.clock.Now)
	f.useKeys(f.key)
	return f
}

// start starts the instances. When the test ends, it searches the log, Redis and all that the operator was shown for secrets.
func (f oauthFleet) start() oauthFleet {
	f.fleet.start()
	f.t.Cleanup(func() { // before the instances stop
		f.redisProxy.Restore()
		for place, text := range map[string]string{"the log": f.log.String(), "the API's replies": f.operatorOutput.String(), "Redis": f.redis.Dump(f.t)} {
			for _, secret := range append(f.issuer.Secrets(), secretPrefix, f.key) {
				require.NotContains(f.t, text, secret, "a secret is in %s", place)
			}
		}
	})
	return f
}

// newProtectedFleet starts a fleet whose upstream accepts only the issuer's tokens.
func newProtectedFleet(t *testing.T, keys ...string) oauthFleet {
	t.Helper()
	f := prepareOAuthFleet(t)
	f.issuer.Protect(f.upstream)
	f.writeDocsConfig(keys...)
	return f.start()
}

// followCallback follows the issuer's redirect, at the first instance. The login began at the second.
func (f oauthFleet) followCallback(address string) *mcptest.Reply {
	_, rest, _ := strings.Cut(address, "/oauth/callback")
	reply := f.client.At(f.a.base+"/oauth/callback"+rest).Do(http.MethodGet, "")
	_, _ = f.operatorOutput.Write([]byte(reply.Body))
	return reply
}

// login signs in, and returns the parameters that the issuer was sent.
func (f oauthFleet) login() url.Values {
	f.t.Helper()
	address := f.operator().OK("POST /admin/upstreams/docs/login").Get("url").Str
	f.followCallback(f.issuer.Approve(address)).Refused(http.StatusOK, "signed in to docs: Connected")
	u, err := url.Parse(address)
	require.NoError(f.t, err)
	return u.Query()
}

// readOperatorViews requests the pages that an operator reads, so that the clean-up searches them for secrets.
func (f oauthFleet) readOperatorViews() {
	for _, path := range []string{"/health", "/admin/upstreams", "/admin/events", "/admin/upstreams/docs/errors", "/admin/sessions"} {
		f.operator().OK("GET " + path)
	}
}

const needsLoginStatus = "active needs_reauth closed: unhealthy login"
