package tasks

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/fleet/taskowner"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
)

// memoryStore is a taskowner.Store that counts its round trips.
type memoryStore struct {
	mu          sync.Mutex
	records     map[taskowner.Key]taskowner.Record
	roundTrips  int
	unavailable bool
}

func (s *memoryStore) Save(_ context.Context, records []taskowner.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roundTrips++
	if s.unavailable {
		return fleet.ErrStoreUnavailable
	}
	for _, r := range records {
		s.records[r.Key] = r
	}
	return nil
}

func (s *memoryStore) Read(_ context.Context, keys []taskowner.Key, _ session.Caller, _ time.Duration) (owners []session.Caller, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roundTrips++
	if s.unavailable {
		return nil, fleet.ErrStoreUnavailable
	}
	for _, key := range keys {
		owners = append(owners, s.records[key].Owner)
	}
	return owners, nil
}

type fixture struct {
	*layertest.Instance
	t        *testing.T
	store    *memoryStore
	layer    *Layer
	ada, bob call.Call
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{Instance: layertest.New(t, "docs", "wiki"), t: t, store: &memoryStore{records: map[taskowner.Key]taskowner.Record{}}}
	f.layer, f.ada, f.bob = f.newLayer(), f.as("ada", "docs"), f.as("bob", "docs")
	return f
}

func (f *fixture) newLayer() *Layer {
	return &Layer{Owners: &taskowner.Owners{Store: f.store, Now: time.Now}}
}

func (f *fixture) as(name session.Caller, route string) call.Call {
	c := f.Legacy(route)
	c.Client.Caller = f.Caller(name)
	c.Client.Caller.Private = true
	return c
}

func (f *fixture) serve(c call.Call, next call.HandlerFunc) *layertest.Reply {
	return layertest.Serve(f.t, f.layer.Guard(next), c)
}

func (f *fixture) start(c call.Call, id string) {
	f.serve(layertest.Tool(c, "slow"), layertest.Result(fmt.Sprintf(`{"task":{"taskId":%q,"ttl":60000}}`, id))).Result()
}

func (f *fixture) get(c call.Call, id string) string {
	return f.serve(layertest.Request(c, "tasks/get", wire.Object("taskId", id)), layertest.Result("{}")).Outcome()
}

const notFound = "error -32602"

// sending returns a script that sends events, and no answer.
func sending(events ...sse.Event) call.HandlerFunc {
	return func(_ context.Context, w call.ResponseWriter, _ call.Call) error {
		for _, event := range events {
			if err := w.Send(event); err != nil {
				return err
			}
		}
		return nil
	}
}

func status(id string) sse.Event {
	return sse.Event{Data: wire.NewNotification("notifications/tasks/status", wire.Object("taskId", id)).Raw}
}

func relatedTo(id string) string {
	return fmt.Sprintf(`{"name":"edit","_meta":{"io.modelcontextprotocol/related-task":{"taskId":%q}}}`, id)
}

func TestMessagesFromClients(t *testing.T) {
	layertest.Run(t, "no spelling of a request reaches another caller's task", func(t *testing.T) {
		f := newFixture(t)
		f.start(f.ada, "a")
		f.start(f.bob, "b")
		next := &layertest.Next{}
		for _, c := range []struct{ method, params string }{
			{"tasks/get", `{"taskId":"a"}`}, {"tasks/result", `{"taskId":"a"}`}, {"tasks/cancel", `{"taskId":"a"}`}, {"tasks/update", `{"taskId":"a"}`},
			{" Tasks/GET", `{"taskId":"a"}`}, {"tasks/delete", `{"taskId":"a"}`}, {"tasks/get", `{"taskId":"unrecorded"}`},
			{"tasks/get", `{"taskId":"b","taskId":"a"}`}, {"tasks/get", `{"taskId":"b","TASKID":"a"}`}, {"tasks/get", `{"taskid":"a"}`},
			{"tasks/get", `{"taskId":["a"]}`}, {"tasks/get", `["a"]`}, {"tasks/get", `{}`},
			{"tools/call", relatedTo("a")}, {"tools/call", `{"name":"x","_META":{"io.modelcontextprotocol/r\u0065lated-task":{"taskId":"a"}}}`},
		} {
			require.NotEqual(t, "result", f.serve(layertest.Request(f.bob, wire.Method(c.method), c.params), next.Serve).Outcome(), c)
			require.Error(t, f.serve(layertest.Notification(f.bob, wire.Method(c.method), c.params), next.Serve).Err, c)
		}
		require.Empty(t, next.Calls())
	})
	layertest.Run(t, "a caller's own tasks pass, and those that its client runs", func(t *testing.T) {
		f := newFixture(t)
		f.start(f.ada, "a")
		next := &layertest.Next{}
		f.serve(layertest.Request(f.ada, wire.CallTool, relatedTo("a")), next.Serve).Result()
		f.serve(layertest.Notification(f.bob, "notifications/tasks/status", `{"taskId":"a"}`), next.Serve)
		f.serve(layertest.Notification(f.bob, wire.Progress, relatedTo("of the client")), next.Serve)
		require.Len(t, next.Calls(), 3)
	})
	layertest.Run(t, "other calls need no store, and without callers nothing does", func(t *testing.T) {
		f := newFixture(t)
		f.serve(layertest.Request(f.ada, wire.CallTool, `{"name":"x","arguments":{"taskId":"a"}}`), layertest.Result(`{"structuredContent":{"taskId":"a"}}`)).Result()
		open := f.Legacy("docs")
		f.start(open, "a")
		require.Equal(t, "result", f.get(open, "any"))
		require.Len(t, f.serve(open, sending(status("any"))).Sent(), 1)
		require.Zero(t, f.store.roundTrips)
	})
}

func TestOwnership(t *testing.T) {
	layertest.Run(t, "it holds at one upstream", func(t *testing.T) {
		f := newFixture(t)
		f.start(f.ada, "1")
		require.Equal(t, []string{"result", notFound}, []string{f.get(f.ada, "1"), f.get(f.as("ada", "wiki"), "1")})
	})
	layertest.Run(t, "an id that is used again changes hands", func(t *testing.T) {
		f := newFixture(t)
		first := f.layer
		f.start(f.ada, "1")
		f.layer = f.newLayer()
		f.start(f.bob, "1")
		f.layer = first
		require.Equal(t, []string{notFound, "result"}, []string{f.get(f.ada, "1"), f.get(f.bob, "1")})
	})
	layertest.Run(t, "two upstream sessions may each have a task with one id", func(t *testing.T) {
		f := newFixture(t)
		open := func(c call.Call, id upstream.SessionID) call.Call { return f.Open(c, upstream.Session{ID: id}) }
		ada, bob := open(f.ada, "first"), open(f.bob, "second")
		f.start(ada, "1")
		f.start(bob, "1")
		f.start(ada, "2")
		require.Equal(t, []string{"result", "result", notFound}, []string{f.get(ada, "1"), f.get(bob, "1"), f.get(bob, "2")})
		require.Equal(t, "result", f.get(open(f.ada, "third"), "2"), "a task outlives its session")
	})
	layertest.Run(t, "a method that only shows a task does not take it", func(t *testing.T) {
		f := newFixture(t)
		f.start(f.ada, "a")
		f.serve(layertest.Request(f.bob, "jobs/show", "{}"), layertest.Result(`{"task":{"taskId":"a"}}`)).Result()
		require.Equal(t, notFound, f.get(f.bob, "a"))
	})
	layertest.Run(t, "a record outlasts its task, up to a limit", func(t *testing.T) {
		for ttl, want := range map[string]time.Duration{"60000": 24*time.Hour + time.Minute, "null": taskowner.MaxLifetime, "9e18": taskowner.MaxLifetime} {
			f := newFixture(t)
			f.serve(layertest.Tool(f.ada, "slow"), layertest.Result(`{"resultType":"task","taskId":"a","ttlMs":`+ttl+`}`))
			require.Len(t, f.store.records, 1)
			for _, r := range f.store.records {
				require.Equal(t, want, r.Lifetime)
			}
		}
	})
	layertest.Run(t, "without the store an instance goes by what it has seen, and saves that later", func(t *testing.T) {
		f := newFixture(t)
		first, other := f.layer, f.newLayer()
		f.store.unavailable = true
		f.start(f.ada, "a")
		require.Equal(t, []string{"result", notFound}, []string{f.get(f.ada, "a"), f.get(f.bob, "a")})
		f.layer = other
		require.Equal(t, fleet.ErrStoreUnavailable.Error(), f.get(f.ada, "a"))
		require.Empty(t, f.serve(f.bob, sending(status("a"))).Sent())

		f.store.unavailable, f.layer = false, first
		layertest.Advance(time.Second)
		f.serve(layertest.Tool(f.bob, "any"), layertest.Result("{}"))
		f.layer = other
		require.Equal(t, "result", f.get(f.ada, "a"))
	})
}

func TestMessagesFromUpstreams(t *testing.T) {
	layertest.Run(t, "a listing is filtered wherever it arrives", func(t *testing.T) {
		f := newFixture(t)
		f.start(f.ada, "a")
		f.start(f.bob, "b")
		const listing, own = `{"tasks":[{"taskId":"a"},{"taskId":"b","n":1.0},{"taskId":"c"},{}],"nextCursor":"x"}`, `{"tasks":[{"taskId":"b","n":1.0}],"nextCursor":"x"}`
		for _, method := range []wire.Method{"tasks/list", "TASKS/list", wire.Ping} {
			require.Equal(t, own, f.serve(layertest.Request(f.bob, method, "{}"), layertest.Result(listing)).Result().Raw)
		}
		require.Equal(t, own, f.serve(f.bob, sending(sse.Event{Data: wire.NewResult("1", listing).Raw})).Sent()[0].Result())
	})
	layertest.Run(t, "a stream carries only the caller's tasks, and the ids of all events", func(t *testing.T) {
		f := newFixture(t)
		f.start(f.ada, "a")
		script := sending(
			status("a"), sse.Event{ID: "7", Data: wire.NewRequest("1", "elicitation/create", relatedTo("a")).Raw},
			sse.Event{Data: wire.NewRequest("2", "tasks/get", `{"taskId":"of the client"}`).Raw},
		)
		require.Len(t, f.serve(f.ada, script).Sent(), 3)
		for _, c := range []call.Call{f.bob, f.as("ada", layertest.All)} {
			reply := f.serve(c, script)
			require.Equal(t, []wire.Method{"tasks/get"}, reply.Methods())
			require.Equal(t, "7", reply.Events()[0].ID)
			require.Zero(t, reply.Took)
		}
	})
	layertest.Run(t, "a notification that overtakes its task waits for the owner", func(t *testing.T) {
		f := newFixture(t)
		own, other := layertest.Start(t, f.layer.Guard(sending(status("a"))), f.ada), layertest.Start(t, f.layer.Guard(sending(status("a"))), f.bob)
		f.start(f.ada, "a")
		require.Len(t, own.Wait().Sent(), 1)
		require.Empty(t, other.Wait().Sent())
		require.Len(t, f.serve(layertest.Request(f.ada, wire.CallTool, `{"name":"slow","task":{}}`), sending(status("next"))).Sent(), 1)
	})
	layertest.Run(t, "a task without an owner holds a stream up once", func(t *testing.T) {
		f := newFixture(t)
		reply := f.serve(f.ada, sending(status("x"), status("x"), status("x")))
		require.Empty(t, reply.Sent())
		require.Equal(t, ownerWait, reply.Took)
	})
}
