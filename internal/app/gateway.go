package app

import (
	"context"

	"example.com/breakwater/internal/fleet/changefeed"
	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/fleet/taskowner"
	"example.com/breakwater/internal/platform"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/layer/aggregate"
	"example.com/breakwater/internal/request/layer/connect"
	"example.com/breakwater/internal/request/layer/dispatch"
	"example.com/breakwater/internal/request/layer/forward"
	"example.com/breakwater/internal/request/layer/isolate"
	"example.com/breakwater/internal/request/layer/keep"
	"example.com/breakwater/internal/request/layer/limit"
	"example.com/breakwater/internal/request/layer/observe"
	"example.com/breakwater/internal/request/layer/passthrough"
	"example.com/breakwater/internal/request/layer/record"
	"example.com/breakwater/internal/request/layer/resolve"
	"example.com/breakwater/internal/request/layer/search"
	"example.com/breakwater/internal/request/layer/share"
	"example.com/breakwater/internal/request/layer/tasks"
	"example.com/breakwater/internal/request/layer/toolset"
	"example.com/breakwater/internal/request/layer/translate"
	"example.com/breakwater/internal/request/notify"
	"example.com/breakwater/internal/request/upstreamsession"
)

// newGateway joins the layers of the request path. It is built from the upstream's end:
//
//	observe → resolve → search and aggregate, or passthrough → toolset → connect → record → tasks → share → keep → translate → isolate → share → dispatch → limit → forward
func (a *App) newGateway() call.Gateway {
	now, feed := a.options.Now, &changefeed.Feed{Store: a.store, Registry: a.registry}
	mail := mailbox.Service{Store: a.store, Keys: a.options.Settings.SecretKey}

	// These stand beside the chain, and several layers use them.
	a.drain = platform.NewDrain()
	a.sessions = &upstreamsession.Manager{Records: session.NewManager(a.store, now), Registry: a.registry, Feed: feed, Mail: mail, Check: a.scheduler.Check, Now: now}
	a.listeners = &upstreamsession.Listeners{Registry: a.registry, Drain: a.drain, Answers: upstreamsession.Answers{Mail: mail}}
	a.detached = &detach.Calls{Mail: mail, Now: now}
	streams := &notify.Streams{
		Registry: a.registry, Sessions: a.sessions, Answers: a.listeners.Answers, Feed: feed, Drain: a.drain,
		Descriptors: a.descriptors, Refused: a.observer.metrics.CountOverload,
	}
	subscribe := call.HandlerFunc(streams.Subscribe)

	forwarder := &forward.Layer{Registry: a.registry, Sessions: a.sessions, Listeners: a.listeners, Drain: a.drain, Now: now}
	a.dispatcher = dispatch.New(&limit.Layer{Next: forwarder, Limiter: a.limiter, Registry: a.registry}, a.registry)
	// A call counts once for its client's connection, and once for its upstream's. Either may outlast the other.
	shared := func(next call.Handler) call.Handler { return share.Layer{Next: next, Descriptors: a.descriptors} }
	isolator := isolate.Layer{Next: shared(upstreamsession.InUse(a.dispatcher))}
	translator := &translate.Layer{Next: isolator, Handshake: forwarder.Handshake, Subscribe: subscribe, Sessions: a.sessions, Detached: a.detached, Mail: mail}
	keeper := &keep.Layer{Next: translator, Calls: kept.Service{Store: a.store.KeptCalls(), Keys: a.options.Settings.SecretKey, Now: now}, Detached: a.detached}
	taskGuard := &tasks.Layer{Owners: &taskowner.Owners{Store: a.store.TaskOwners(), Now: now}}
	recorder := record.Layer{Next: taskGuard.Guard(shared(keeper)), History: a.observer.history}
	tools := &toolset.Layer{Next: connect.Layer{Next: recorder}, Registry: a.registry, Sessions: a.sessions, Detached: a.detached}
	streams.Toolset = tools
	all := &aggregate.Layer{Next: tools, Subscribe: taskGuard.Guard(subscribe), Toolset: tools, Registry: a.registry, Sessions: a.sessions, Feed: feed, Monitor: a.monitor}
	all.RunsScheduler = a.options.Settings.Scheduler
	one := &passthrough.Layer{Next: tools, Subscribe: taskGuard.Guard(subscribe), Toolset: tools, Registry: a.registry, Sessions: a.sessions}
	searcher := &search.Layer{Next: all, Toolset: tools, Registry: a.registry, Sessions: a.sessions, Feed: feed, AwaitFirstContacts: all.AwaitFirstContacts}
	resolver := &resolve.Layer{Registry: a.registry, Sessions: a.sessions, UpstreamOf: search.UpstreamOf(all.UpstreamOf), Now: now}

	stream := taskGuard.Guard(call.ByRoute(call.HandlerFunc(streams.Aggregate), call.HandlerFunc(streams.Passthrough)))
	// A resumed call is always legacy on both ends, so it skips translate.
	resume := tools.Resume(taskGuard.Guard(shared(shared(upstreamsession.InUse(call.HandlerFunc(forwarder.Resume))))))
	return call.Gateway{
		Post:    &observe.Layer{Next: search.NameInner(resolver.Post(call.ByRoute(searcher, one))), Observer: a.observer, Registry: a.registry, Log: a.log},
		Get:     resolver.Get(stream, call.ByRoute(all.Resume(resume), resume)),
		Delete:  resolver.Delete(),
		Unread:  &observe.Layer{Next: call.HandlerFunc(refuseUnread), Observer: a.observer, Registry: a.registry, Log: a.log},
		Preview: searcher,
		Drain:   a.drain,
		Memory:  a.registry.Memory,
	}
}

func refuseUnread(_ context.Context, _ call.ResponseWriter, c call.Call) error {
	return call.NoMemory(c)
}
