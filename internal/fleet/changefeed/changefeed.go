// Package changefeed keeps an instance abreast of all upstreams at once, for listings and for open streams.
package changefeed

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// surveyEvery bounds how long a change goes unseen that has raised no event, such as an eviction.
const surveyEvery = 10 * time.Second

// Store takes nudges.
type Store interface {
	Nudge(ctx context.Context, topic string, now time.Time) error
}

// Feed reads all statuses again when there has been an event. It polls only while someone is listening.
type Feed struct {
	Store    Store
	Registry *registry.Registry

	catching sync.Mutex
	readAt   time.Time
	surveyAt time.Time
	seen     edition

	mu          sync.Mutex
	listeners   map[*listener]bool
	stopPolling func()
}

// edition changes whenever any upstream's offer may have.
type edition struct {
	event  string
	lineup *registry.Snapshot
}

// CatchUp brings every target's status up to date, or within fleet.Trust unless it has to be exact.
// Without the store they stay as they are.
func (d *Feed) CatchUp(ctx context.Context, exact bool) { d.catchUp(ctx, exact, false) }

func (d *Feed) catchUp(ctx context.Context, exact, nudges bool) (_ edition, nudged map[string]string) {
	asked := d.Registry.Now()
	d.catching.Lock()
	defer d.catching.Unlock()
	if age := asked.Sub(d.readAt); !nudges && (age < 0 || !exact && age < fleet.CacheTTL) {
		return d.seen, nil
	}
	var news state.News
	var err error
	reads := d.Registry.Reads()
	d.readAt = d.Registry.Now()
	d.Registry.Reread(reads)
	reads.ReadNews(nudges, func(n state.News, e error) { news, err = n, e })
	reads.Send(ctx)
	if now := (edition{news.Event, d.Registry.Snapshot()}); err == nil && (now != d.seen || d.readAt.Sub(d.surveyAt) > surveyEvery && !nudges) {
		if _, err := d.Registry.Statuses(ctx, now.lineup.All...); err == nil {
			d.seen, d.surveyAt = now, d.readAt
		}
	}
	return d.seen, news.Nudges
}

// Wake wakes the listeners of a topic on every instance.
func (d *Feed) Wake(ctx context.Context, topic string) {
	_ = d.Store.Nudge(ctx, topic, d.Registry.Now()) // they also look by themselves now and then
	d.mu.Lock()
	defer d.mu.Unlock()
	for l := range d.listeners {
		if l.topic == topic { // those here need not wait for the next poll
			l.notify(true)
		}
	}
}

type listener struct {
	topic  string
	wake   func(nudged bool)
	queued atomic.Bool
	nudged atomic.Bool

	mu      sync.Mutex
	stopped bool
}

// Subscribe has wake called, one call at a time, after any event and after a nudge of the topic. stop waits for a call in progress.
func (d *Feed) Subscribe(topic string, wake func(nudged bool)) (stop func()) {
	l := &listener{topic: topic, wake: wake}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.listeners) == 0 {
		d.listeners, d.stopPolling = map[*listener]bool{}, clock.Every(fleet.CacheTTL, d.poller())
	}
	d.listeners[l] = true
	return func() {
		d.mu.Lock()
		delete(d.listeners, l)
		last, stopPolling := len(d.listeners) == 0, d.stopPolling
		d.mu.Unlock()
		if last {
			stopPolling()
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stopped = true
	}
}

func (d *Feed) poller() func() {
	var told edition
	var passedOn map[string]string
	return func() {
		now, nudges := d.catchUp(context.Background(), true, true)
		if now == told && maps.Equal(nudges, passedOn) {
			return
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		for l := range d.listeners {
			if nudged := nudges[l.topic] != "" && nudges[l.topic] != passedOn[l.topic]; nudged || now != told {
				l.notify(nudged)
			}
		}
		told, passedOn = now, nudges
	}
}

func (l *listener) notify(nudged bool) {
	if nudged {
		l.nudged.Store(true)
	}
	if !l.queued.Swap(true) {
		go l.run()
	}
}

func (l *listener) run() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queued.Store(false); !l.stopped {
		l.wake(l.nudged.Swap(false))
	}
}
