//go:build chaos

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/breakwater/internal/testing/mcptest"
)

// deploys are the faults that clients should not notice.
var deploys = []fault{
	{name: "upstreams redeploy", inject: func(s *chaosRun) { s.redeploy(5*time.Second, 0) }},
	{name: "upstreams redeploy slowly", long: true, inject: func(s *chaosRun) { s.redeploy(25*time.Second, 0) }},
	{name: "a TypeScript server redeploys", layout: (*chaosRun).withTypeScriptServer, inject: func(s *chaosRun) { s.redeploy(5*time.Second, 0) }},
	{name: "upstreams redeploy behind nginx", layout: (*chaosRun).behindNginx, inject: func(s *chaosRun) { s.redeploy(fullOrShort(25*time.Second, 5*time.Second), time.Second) }},
	{name: "the same with not_run_statuses", layout: (*chaosRun).behindNginx, keys: "not_run_statuses: [502]", inject: (*chaosRun).redeployWithoutA502},
	{name: "upstreams stay dead", keys: "hold_timeout: 3s", inject: (*chaosRun).stayDead, failsCalls: true},
	{name: "replicas restart in turn", layout: (*chaosRun).withReplicas, inject: (*chaosRun).restartReplicas},
	{name: "a replica is killed", layout: (*chaosRun).withReplicas, inject: (*chaosRun).killReplica},
}

// grace is how long a server that stops gives its calls. A write that is sent in that time may race a closing connection.
const grace = time.Second

// forbidRefusals requires that no call that begins from now on is told that it did not run.
func (s *chaosRun) forbidRefusals() {
	s.forbidFailuresOf(func(a attempt) bool { return a.outcome == notRun })
}

// redeploy stops all servers, and starts them again after gap.
// No call may fail that begins later than excused after their connections have closed.
func (s *chaosRun) redeploy(gap, excused time.Duration) {
	s.forbidRefusals()
	stopped := time.Now()
	for _, server := range s.servers {
		server.stop(grace)
	}
	time.Sleep(grace + excused)
	s.forbidFailures()
	assert.Equal(s.t, `["Restarting","Restarting"]`, s.instances[0].get(s.t, "/health").Get("upstreams.#.health.summary").Raw,
		s.instances[0].get(s.t, "/admin/events?type=outage").Get("events.#.[time,upstream,message]").Raw)
	s.countProbes(func() { time.Sleep(gap - time.Since(stopped)) })

	for _, server := range s.servers {
		server.start()
	}
	back := time.Now()
	time.Sleep(2 * time.Second)
	s.afterwards = append(s.afterwards, func() { s.checkRelease(stopped.Add(grace), back) })
}

// countProbes logs how often the upstreams are asked for during a wait, if they are behind nginx.
func (s *chaosRun) countProbes(wait func()) {
	if s.nginx == nil {
		wait()
		return
	}
	before, began := s.nginx.requests(), time.Now()
	wait()
	rate := float64(s.nginx.requests()-before) / time.Since(began).Seconds() / float64(len(s.servers)*len(s.instances))
	s.t.Logf("in the gap, each instance asked each upstream %.1f times a second", rate)
	assert.Less(s.t, rate, 10.0)
}

// checkRelease checks that calls waited while the upstreams were gone, and ran soon after they were back.
func (s *chaosRun) checkRelease(gone, back time.Time) {
	waited, slowest := 0, time.Duration(0)
	for _, c := range s.clients {
		for _, a := range c.attempts {
			if a.began.Before(back) && a.ended.After(gone) && s.ledger.of(a.token).at.After(gone.Add(time.Second)) {
				waited, slowest = waited+1, max(slowest, s.ledger.of(a.token).at.Sub(back))
			}
		}
	}
	s.t.Logf("%d calls waited, and the last ran %v after the return", waited, slowest.Round(time.Millisecond))
	assert.GreaterOrEqual(s.t, waited, len(s.clients)/2)
	if !testing.Short() && len(s.servers) == len(s.upstreams) { // a short run shares its machine, and Node is slow on its first requests
		assert.Less(s.t, slowest, 500*time.Millisecond)
	}
}

// redeployWithoutA502 lets only a question fail, whose answer cannot reach a server that has stopped listening.
func (s *chaosRun) redeployWithoutA502() {
	s.forbidFailuresOf(func(a attempt) bool { return !a.asks })
	s.redeploy(5*time.Second, 0)
}

func (s *chaosRun) stayDead() {
	const hold, slack = 3 * time.Second, time.Second
	for _, server := range s.servers {
		server.stop(0)
	}
	died := time.Now()
	time.Sleep(hold + 3*slack)
	back := time.Now()
	for _, server := range s.servers {
		server.start()
	}
	s.afterwards = append(s.afterwards, func() {
		lastHeld, slowestLater, later := time.Duration(0), time.Duration(0), 0
		for _, c := range s.clients {
			for _, a := range c.attempts {
				if a.began.Before(died.Add(hold - slack)) {
					lastHeld = max(lastHeld, a.ended.Sub(died))
				} else if a.began.After(died.Add(hold+slack)) && a.began.Before(back.Add(-slack)) {
					later, slowestLater = later+1, max(slowestLater, a.ended.Sub(a.began))
					assert.Equal(s.t, notRun, a.outcome)
				}
			}
		}
		s.t.Logf("the last held call failed %v into the outage; %d later calls took at most %v", lastHeld.Round(time.Millisecond), later, slowestLater.Round(time.Millisecond))
		assert.InDelta(s.t, hold, lastHeld, float64(slack))
		assert.Greater(s.t, later, 2*len(s.clients), "later calls do not wait")
	})
}

func (s *chaosRun) restartReplicas() {
	s.forbidRefusals()
	s.checkSpreadOfSessions()
	time.Sleep(2 * time.Second)
	allUp := time.Now()
	s.afterwards = append(s.afterwards, func() { s.checkBalance(allUp) })
	for pair := range slices.Chunk(s.servers, 2) {
		for _, server := range pair {
			server.stop(grace)
		}
		time.Sleep(grace)
		stop := s.forbidFailures()
		assert.Equal(s.t, `["1 of 3 replicas down","1 of 3 replicas down"]`, s.instances[0].get(s.t, "/health").Get("upstreams.#.health.summary").Raw)
		time.Sleep(time.Second)
		for _, server := range pair {
			server.start()
		}
		time.Sleep(1500 * time.Millisecond)
		stop()
	}
}

// checkSpreadOfSessions opens sessions through any instance, and looks where their writes run.
func (s *chaosRun) checkSpreadOfSessions() {
	const sessions = 90
	counts := map[string]int{}
	for i := range sessions {
		token, client := fmt.Sprint("session ", i), s.clients[0].sessionless.At(s.anyInstance()+"/mcp/old").Open(mcptest.Legacy)
		client.At(s.anyInstance()+"/mcp/old").Request("tools/call", fmt.Sprintf(`{"name":"write","arguments":{"token":%q}}`, token)).Result()
		client.Do(http.MethodDelete, "")
		counts[s.ledger.of(token).server]++
	}
	s.t.Log("sessions on each legacy replica:", slices.Collect(maps.Values(counts)))
	for pair := range slices.Chunk(s.upstreams, 2) {
		assert.InDelta(s.t, sessions/3, counts[pair[0].address], float64(len(s.instances)))
	}
}

// checkBalance checks the writes from before any replica stopped: each legacy session stayed on one replica, and modern calls were spread.
func (s *chaosRun) checkBalance(until time.Time) {
	writes := map[string]int{}
	for _, c := range s.clients {
		used := map[string]bool{}
		for _, a := range c.attempts {
			if server := s.ledger.of(a.token).server; a.ended.Before(until) {
				used[server] = true
				writes[server]++
			}
		}
		if strings.Contains(c.name, "old") {
			assert.Len(s.t, used, 1, "the session of %s has moved", c.name)
		}
	}
	var modern []int
	for pair := range slices.Chunk(s.upstreams, 2) {
		modern = append(modern, writes[pair[1].address])
	}
	s.t.Log("writes on each modern replica:", modern)
	assert.Greater(s.t, 5*slices.Min(modern), 3*slices.Max(modern))
}

func (s *chaosRun) killReplica() {
	s.forbidRefusals()
	victims := s.upstreams[:2]
	s.forbidFailuresOf(func(a attempt) bool { // a call that ran elsewhere
		ranOn := s.ledger.of(a.token).server
		return ranOn != "" && ranOn != victims[0].address && ranOn != victims[1].address && !a.asks
	})
	for _, victim := range victims {
		victim.stop(0)
	}
	time.Sleep(100 * time.Millisecond)
	s.forbidFailures()
	time.Sleep(3 * time.Second)
	for _, victim := range victims {
		victim.start()
	}
}
