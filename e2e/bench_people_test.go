package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// peopleGateway is like a gateway from serveLikeProduction, but has sso, and each person's own token for its upstreams.
// Its provider is never asked, since the benchmark makes the access tokens with the gateway's key.
type peopleGateway struct {
	instance
	redis  *redistest.Server
	tokens []string
}

func servePeople(b *testing.B, upstreamURL string, people int) peopleGateway {
	b.Helper()
	const issuer = "https://login.invalid"
	address, key := nettest.Reserve(b), secret.NewKey()
	g, base := peopleGateway{redis: redistest.Real(b)}, "http://"+address
	config := fmt.Sprintf("sso: {issuer: %s, client_id: c, groups: {engineers: {}}}\ndefaults: {credentials: per_caller}\n"+
		"mcpServers: {legacy: {url: %q}, modern: {url: %q}}", issuer, upstreamURL, upstreamURL+"/modern")
	process := testkit.Start(b, []string{
		"BREAKWATER_ADDR=" + address, "BREAKWATER_PUBLIC_URL=" + base, "BREAKWATER_SECRET_KEY=" + key, "BREAKWATER_REDIS_URL=" + g.redis.URL, "BREAKWATER_CONFIG=" + config,
	}, "sh", "-c", `exec "$0" serve 2>"$1"`, breakwater.path(b), filepath.Join(b.TempDir(), "log"))
	nettest.Await(b, address)
	g.instance = awaitHealthy(b, instance{process, base})

	keys, err := secret.Parse(key)
	require.NoError(b, err)
	directory, operator := caller.Directory{Keys: keys, PublicURL: base}, mcptest.NewClient(b)
	for i := range people {
		person := caller.Person{Name: session.Caller(fmt.Sprintf("%s#%036d", issuer, i)), Email: fmt.Sprintf("person-%d@example.com", i), Groups: []string{"engineers"}}
		token, err := directory.SealToken(caller.AccessToken{Person: person, Grant: fmt.Sprint(i), SignedIn: time.Now(), Resource: caller.AllMCP, Expires: time.Now().Add(time.Hour)})
		require.NoError(b, err)
		g.tokens = append(g.tokens, token)
		for _, name := range []string{"legacy", "modern"} {
			route := base + "/admin/upstreams/" + name + "/token?caller=" + url.QueryEscape(string(person.Name))
			reply := operator.At(route).Do(http.MethodPut, fmt.Sprintf(`{"access_token":"token-of-%d","expires_in":3600}`, i))
			require.Equal(b, http.StatusOK, reply.Status, reply.Body)
		}
	}
	return g
}

// BenchmarkPeople compares calls with a gateway token and per-caller credentials with those with a key and shared ones.
func BenchmarkPeople(b *testing.B) {
	inEachEra(b, func(b *testing.B, modern bool) {
		upstreamURL := startBenchServer(b, "upstream")
		shared, own := serveLikeProduction(b, redistest.Real(b).URL, upstreamURL), servePeople(b, upstreamURL, 1)
		withKey, withToken := loadSpec{modern: modern}.through(b, shared), loadSpec{modern: modern, credential: own.tokens[0]}.through(b, own.instance)
		require.GreaterOrEqual(b, compare(b, withKey.rate(b), withToken.rate(b)), 0.9)
	})
}

// allCalling returns a load in which all people call in turn. It has as many prepared requests for few people as for many.
func (g peopleGateway) allCalling(b *testing.B) *load {
	l := loadSpec{modern: true}.through(b, g.instance)
	request := l.requests[0][0]
	clear(l.requests)
	for i := range 10_000 {
		client := i % len(l.requests)
		l.requests[client] = append(l.requests[client], bytes.Replace(request, []byte("Bearer "+benchKey), []byte("Bearer "+g.tokens[i%len(g.tokens)]), 1))
	}
	return l
}

// BenchmarkManyPeople compares 10,000 people with 10: for calls per second, and for Redis's commands in an idle minute.
func BenchmarkManyPeople(b *testing.B) {
	upstreamURL := startBenchServer(b, "upstream")
	few, many := servePeople(b, upstreamURL, 10), servePeople(b, upstreamURL, 10_000)
	require.GreaterOrEqual(b, compare(b, few.allCalling(b).rate(b), many.allCalling(b).rate(b)), 0.9)

	time.Sleep(5 * time.Second)
	var idleMany float64
	idleFew := commandsDuring(b, few.redis, func() { idleMany = commandsDuring(b, many.redis, func() { time.Sleep(time.Minute) }) })
	b.ReportMetric(idleMany/idleFew, "idle-ratio")
	b.ReportMetric(residentMB(b, many.PID())-residentMB(b, few.PID()), "MB-more")
	require.LessOrEqual(b, idleMany/idleFew, 1.1)
}
