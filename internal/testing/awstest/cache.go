package awstest

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
)

// CacheARN is the serverless cache that a Cache stands in for, and CacheUser its one user.
const (
	CacheARN  = "arn:aws:elasticache:eu-west-1:000000000000:serverlesscache:team"
	CacheUser = "default.iam-user"
)

// Cache gives a real Redis IAM authentication. It reads the token at the start
// of each connection, and makes it one of the user's passwords if it is valid.
type Cache struct {
	URL string

	tb    testing.TB
	redis *redistest.Server
	// oldest is the Unix time of the oldest token that has not expired.
	oldest atomic.Int64
}

// StartCache returns a running cache. Its user may do no more than the gateway needs.
func StartCache(tb testing.TB) *Cache {
	tb.Helper()
	listener := nettest.Listen(tb, "127.0.0.1:0")
	c := &Cache{URL: "redis://" + CacheUser + "@" + listener.Addr().String(), tb: tb, redis: redistest.Real(tb)}
	require.NoError(tb, c.setUser("on", "~bw:*", "+@read", "+@write", "+@scripting"))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go c.relay(conn)
		}
	}()
	return c
}

// Expire ends every token that has been made so far, and closes the connections.
func (c *Cache) Expire() {
	next := time.Now().Truncate(time.Second).Add(time.Second) // a token tells its time in seconds
	time.Sleep(time.Until(next))
	c.oldest.Store(next.Unix())
	require.NoError(c.tb, c.setUser("resetpass"))
	require.NoError(c.tb, c.redis.Client.ClientKillByFilter(c.tb.Context(), "USER", CacheUser).Err())
}

func (c *Cache) setUser(rules ...string) error {
	return c.redis.Client.ACLSetUser(c.tb.Context(), CacheUser, rules...).Err()
}

var tokenInCommand = regexp.MustCompile(`team/\?\S+`)

func (c *Cache) relay(client net.Conn) {
	defer client.Close()
	first := make([]byte, 8192)
	n, _ := client.Read(first)
	if token := string(tokenInCommand.Find(first[:n])); c.isValid(token) {
		_ = c.setUser(">" + token) // otherwise Redis refuses the connection
	}
	server, err := new(net.Dialer).DialContext(c.tb.Context(), "tcp", c.redis.Addr())
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = server.Write(first[:n])
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

func (c *Cache) isValid(token string) bool {
	u, err := url.Parse("http://" + token)
	if err != nil {
		return false
	}
	query := u.Query()
	key, scope, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	s := signature{key, scope, query.Get("X-Amz-SignedHeaders"), query.Get("X-Amz-Date"), query.Get("X-Amz-Signature")}
	query.Del("X-Amz-Signature")
	u.RawQuery = query.Encode()
	made, _ := time.Parse("20060102T150405Z", s.date)
	asked := strings.Join([]string{query.Get("Action"), query.Get("ResourceType"), query.Get("User"), query.Get("X-Amz-Expires")}, " ")
	return verify(&http.Request{Method: http.MethodGet, URL: u, Host: u.Host}, "", s) == OwnKey+" eu-west-1 elasticache" &&
		asked == "connect ServerlessCache "+CacheUser+" 900" && made.Unix() >= c.oldest.Load()
}
