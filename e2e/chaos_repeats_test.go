//go:build chaos

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/testkit"
)

// slowWrite returns the parameters of a write that takes two seconds. key may be "" for none.
func (c *chaosClient) slowWrite(token, key string) string {
	meta := "{}"
	if key != "" {
		meta = fmt.Sprintf(`{"breakwater/idempotency-key":%q}`, key)
	}
	return fmt.Sprintf(`{"name":"%swrite","arguments":{"token":%q,"ms":2000},"_meta":%s}`, c.prefix, token, meta)
}

// begin starts a call on one instance, and returns the function with which its client hangs up.
func (c *chaosClient) begin(instance int, params string) (hangUp func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	ended := testkit.Go(func() *mcptest.Reply {
		return c.via(c.instances[instance].base).StartContext(ctx, "tools/call", params).Finish()
	})
	return func() {
		cancel()
		testkit.Receive(c.t, ended)
	}
}

func (c *chaosClient) callOn(instance int, params string) *mcptest.Reply {
	return c.via(c.instances[instance].base).Request("tools/call", params)
}

func (s *chaosRun) awaitRun(token string) {
	testkit.Until(s.t, token+" runs", func() bool { return s.ledger.of(token).runs > 0 })
}

// eachKindOfClient calls f at once for one client of each era, on each route, of each upstream. All are of one caller.
func (s *chaosRun) eachKindOfClient(f func(*chaosClient) *mcptest.Reply) map[*chaosClient]*mcptest.Reply {
	var next atomic.Int64
	type result struct {
		client *chaosClient
		reply  *mcptest.Reply
	}
	replies := map[*chaosClient]*mcptest.Reply{}
	for _, r := range testkit.Concurrently(8, func() result {
		c := s.clients[next.Add(1)-1]
		return result{c, f(c)}
	}) {
		replies[r.client] = r.reply
	}
	return replies
}

func TestChaosOfClientsThatRepeatTheirWrites(t *testing.T) {
	t.Parallel()
	s := newChaosRun(t, fault{keys: "keep_result: 1m"})
	requireOneRunEach := func(prefix string, replies map[*chaosClient]*mcptest.Reply) {
		for c, reply := range replies {
			require.Equal(t, prefix+c.name, reply.Result().Get("token").Str)
			require.Equal(t, 1, s.ledger.of(prefix+c.name).runs, c.name)
		}
	}

	requireOneRunEach("left ", s.eachKindOfClient(func(c *chaosClient) *mcptest.Reply {
		token := "left " + c.name
		hangUp := c.begin(0, c.slowWrite(token, ""))
		s.awaitRun(token)
		hangUp()
		return c.callOn(1, c.slowWrite(token, ""))
	}))

	requireOneRunEach("keyed ", s.eachKindOfClient(func(c *chaosClient) *mcptest.Reply {
		var turn atomic.Int64
		replies := testkit.Concurrently(50, func() *mcptest.Reply { return c.callOn(int(turn.Add(1)%3), c.slowWrite("keyed "+c.name, c.name)) })
		for _, reply := range replies {
			if !reply.Get("result").Exists() {
				return reply
			}
		}
		return replies[0]
	}))

	owner, stranger := s.clients[1], s.clients[9]
	stranger.callOn(2, stranger.slowWrite("keyed "+owner.name, owner.name)).Result()
	require.Equal(t, 2, s.ledger.of("keyed "+owner.name).runs, "another caller's call is its own")

	keyOf := func(c *chaosClient) string { return map[bool]string{true: "killed " + c.name}[c.legacy] }
	for _, c := range s.clients[:8] {
		defer c.begin(0, c.slowWrite("killed "+c.name, keyOf(c)))()
	}
	for _, c := range s.clients[:8] {
		s.awaitRun("killed " + c.name)
	}
	s.instances[0].Kill()
	for c, reply := range s.eachKindOfClient(func(c *chaosClient) *mcptest.Reply { return c.callOn(1, c.slowWrite("killed "+c.name, keyOf(c))) }) {
		reply.Failed("upstream_error", "unknown")
		require.Equal(t, 1, s.ledger.of("killed "+c.name).runs, c.name)
	}
}

func TestChaosOfCallsThatAreCancelledWhileTheyWait(t *testing.T) {
	t.Parallel()
	for _, keys := range []string{"", "keep_result: 1m"} {
		s := newChaosRun(t, fault{keys: keys})
		waiting := func(want int) {
			testkit.Until(t, fmt.Sprint(want, " calls wait"), func() bool {
				metrics, count := s.instances[0].get(t, "/metrics").Body, 0
				for _, name := range []string{`breakwater_waiting_calls{upstream="old"}`, `breakwater_waiting_calls{upstream="new"}`} {
					if strings.Contains(metrics, name) {
						count += int(metric(t, metrics, name))
					}
				}
				return count == want
			})
		}
		for _, server := range s.servers {
			server.stop(0)
		}
		clients, hangUps := s.clients[:8], map[*chaosClient]func(){}
		for _, c := range clients {
			hangUps[c] = c.begin(0, c.slowWrite(c.name, ""))
		}
		waiting(len(clients))
		for _, c := range clients {
			if c.legacy { // its first request has the id 1
				cancellation := `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
				require.Equal(t, http.StatusAccepted, c.via(s.instances[1].base).Post(cancellation).Status)
				defer hangUps[c]()
			} else {
				hangUps[c]()
			}
		}
		waiting(0)
		for _, server := range s.servers {
			server.start()
		}
		for c, reply := range s.eachKindOfClient(func(c *chaosClient) *mcptest.Reply { return c.callOn(0, c.slowWrite("later "+c.name, "")) }) {
			reply.Result()
			require.Zero(t, s.ledger.of(c.name).runs, c.name)
		}
	}
}
