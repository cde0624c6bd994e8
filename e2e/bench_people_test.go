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
	start := func(access string) instance {
		config := access + fmt.Sprintf("\ndefaults: {credentials: per_caller}\nmcpServers: {legacy: {url: %q}, modern: {url: %q}}", upstreamURL, upstreamURL+"/modern")
		process := testkit.Start(b, []string{
			"BREAKWATER_ADDR=" + address, "BREAKWATER_PUBLIC_URL=" + base, "BREAKWATER_SECRET_KEY=" + key, "BREAKWATER_REDIS_URL=" + g.redis.URL, "BREAKWATER_CONFIG=" + config,
		}, "sh", "-c", `exec "$0" serve 2>"$1"`, breakwater.path(b), filepath.Join(b.TempDir(), "log"))
		nettest.Await(b, address)
		return awaitHealthy(b, instance{process, base})
	}
	// An admin can store accounts for the subjects of a jwt issuer, though they have never signed in.
	earlier := start("jwt: {issuer: " + issuer + ", audience: a, groups: {engineers: {}}}")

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
	earlier.Kill()
	g.instance = start("sso: {issuer: " + issuer + ", client_id: c, groups: {engineers: {}}}")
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

// calling returns a load in which some of the people call in turn. It has as many prepared requests for few people as for many.
func (g peopleGateway) calling(b *testing.B, people int) *load {
	l := loadSpec{modern: true}.through(b, g.instance)
	request := l.requests[0][0]
	clear(l.requests)
	for i := range 10_000 {
		client := i % len(l.requests)
		l.requests[client] = append(l.requests[client], bytes.Replace(request, []byte("Bearer "+benchKey), []byte("Bearer "+g.tokens[i%people]), 1))
	}
	return l
}

// BenchmarkManyPeople compares 10,000 people who have connected with 10: first while 10 of them call, then while all do, and then idle.
func BenchmarkManyPeople(b *testing.B) {
	upstreamURL := startBenchServer(b, "upstream")
	few, many := servePeople(b, upstreamURL, 10), servePeople(b, upstreamURL, 10_000)
	b.Run("TenCalling", func(b *testing.B) {
		require.GreaterOrEqual(b, compare(b, few.calling(b, 10).rate(b), many.calling(b, 10).rate(b)), 0.9)
	})
	b.Run("AllCalling", func(b *testing.B) {
		ten, all := few.calling(b, 10), many.calling(b, 10_000)
		compare(b, ten.rate(b), all.rate(b))
		commands := func(g peopleGateway, l *load) float64 {
			return commandsDuring(b, g.redis, func() { l.run(b, 10*time.Second) })
		}
		ratio := commands(many, all) / commands(few, ten)
		b.ReportMetric(ratio, "commands-ratio")
		b.ReportMetric(residentMB(b, many.PID())-residentMB(b, few.PID()), "MB-more")
		require.LessOrEqual(b, ratio, 1.1)
	})
	b.Run("Idle", func(b *testing.B) {
		time.Sleep(5 * time.Second)
		var ofMany float64
		ofFew := commandsDuring(b, few.redis, func() { ofMany = commandsDuring(b, many.redis, func() { time.Sleep(time.Minute) }) })
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(ofMany/ofFew, "commands-ratio")
		require.LessOrEqual(b, ofMany/ofFew, 1.1)
	})
}
