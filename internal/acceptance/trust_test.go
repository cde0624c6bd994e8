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

// trusted is a fleet with a secret key and an issuer. When its test ends, no secret may have leaked.
type trusted struct {
	*fleet
	issuer *oauthtest.Issuer
	key    string
}

// Every key and argument in these tests begins like this.
const hush = "hush-"

func planTrusted(t *testing.T) trusted {
	t.Helper()
	f := trusted{fleet: plan(t, redistest.Start), key: secret.NewKey()}
	f.issuer = oauthtest.Start(t, f.clock.Now)
	f.useKeys(f.key)
	return f
}

func (f trusted) useKeys(keys ...string) {
	var err error
	f.settings.SecretKey, err = secret.Parse(strings.Join(keys, ","))
	require.NoError(f.t, err)
}

func (f trusted) start() trusted {
	f.fleet.start()
	f.t.Cleanup(func() { // before the instances stop
		f.network.Mend()
		for place, text := range map[string]string{"the log": f.log.String(), "the API's replies": f.replies.String(), "Redis": f.redis.Dump(f.t)} {
			for _, secret := range append(f.issuer.Secrets(), hush, f.key) {
				require.NotContains(f.t, text, secret, "a secret is in %s", place)
			}
		}
	})
	return f
}

// newProtected starts a fleet whose upstream takes only the issuer's tokens.
func newProtected(t *testing.T, keys ...string) trusted {
	t.Helper()
	f := planTrusted(t)
	f.issuer.Protect(f.upstream)
	f.write(keys...)
	return f.start()
}

// comeBack follows a redirect to the first instance. The operator talks to the second.
func (f trusted) comeBack(address string) *mcptest.Reply {
	_, rest, _ := strings.Cut(address, "/oauth/callback")
	reply := f.client.At(f.a.base+"/oauth/callback"+rest).Do(http.MethodGet, "")
	_, _ = f.replies.Write([]byte(reply.Body))
	return reply
}

// login signs in, and returns the parameters that the issuer was sent.
func (f trusted) login() url.Values {
	f.t.Helper()
	address := f.operator().OK("POST /admin/upstreams/docs/login").Get("url").Str
	f.comeBack(f.issuer.Approve(address)).Refused(http.StatusOK, "signed in to docs: Connected")
	u, err := url.Parse(address)
	require.NoError(f.t, err)
	return u.Query()
}

// look reads what the operator would, so that it is searched for secrets.
func (f trusted) look() {
	for _, path := range []string{"/health", "/admin/upstreams", "/admin/events", "/admin/upstreams/docs/errors", "/admin/sessions"} {
		f.operator().OK("GET " + path)
	}
}

const needsLogin = "active needs_reauth closed: unhealthy login"
