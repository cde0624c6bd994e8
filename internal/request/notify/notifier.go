package notify

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
)

// notifier sends one client list_changed when the catalogues behind its listings have changed.
type notifier struct {
	streams *Streams
	// lists holds the capabilities that the client wants to hear about, such as "tools".
	lists []string
	send  func(wire.Message) error

	mu sync.Mutex
	// client and view are updated when the client's tool set changes.
	client    call.Client
	view      listing.View
	announced digests
	// detectsChanges is clear until there has been a catalogue on /mcp/{name}. There
	// the client has the upstream's own listing, so the first catalogue is no change.
	detectsChanges bool
}

func (s *Streams) newNotifier(ctx context.Context, c call.Call, lists []string, send func(wire.Message) error) *notifier {
	n := &notifier{streams: s, client: c.Client, view: listing.ViewOf(c.Client), lists: lists, send: send}
	n.detectsChanges = c.Client.Route.Aggregated() || c.Upstream.PinTools
	n.announced, _ = n.digests(ctx) // if this fails, the next catalogues count as a change
	return n
}

// followSet picks up a change of the client's tool set. A set that has been removed has no tools. n.mu must be held.
func (n *notifier) followSet() {
	if name := n.client.Route.Set; name != "" {
		if current := n.streams.Registry.Sets.Find(name).ToolSet; current != n.client.Set {
			n.client.Set = cmp.Or(current, new(config.ToolSet))
			n.view = listing.ViewOf(n.client)
		}
	}
}

func (n *notifier) mayUse(upstream string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.client.MayUse(upstream)
}

func (n *notifier) searches() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.client.Searches()
}

// digests has a digest for each capability that has something to list. Streams share it, so it must not be modified.
type digests map[string]uint64

// sharedDigests are the digests of one view, as of a registry.ListingVersion.
type sharedDigests struct {
	digests
	version int64
	madeAt  time.Time
}

// remakeEvery bounds how long digests stay wrong that were made from an old catalogue, while the store was unavailable.
const remakeEvery = 10 * time.Second

var seed = maphash.MakeSeed()

// digests returns the current digests. All streams with the same view share them, so that an idle stream costs the same however many upstreams there are.
func (n *notifier) digests(ctx context.Context) (digests, error) {
	version := n.streams.Registry.ListingVersion()
	isCurrent := func(d sharedDigests) bool { return d.version >= version && time.Since(d.madeAt) < remakeEvery }
	shared, err := n.streams.digests.Get(n.view, isCurrent, func() (_ sharedDigests, size int, _ error) {
		made, err := n.makeDigests(ctx)
		return sharedDigests{made, version, time.Now()}, 0, err
	})
	return shared.digests, err
}

func (n *notifier) makeDigests(ctx context.Context) (digests, error) {
	sources, err := listing.Sources(ctx, n.streams.Registry, n.client, catalogue.Tools)
	if err != nil {
		return nil, err
	}
	made := digests{}
	for _, s := range sources {
		for _, kind := range catalogue.Kinds() {
			if digest := n.digestOf(s, kind); digest != 0 {
				made[kind.Capability()] ^= digest
			}
		}
	}
	return made, nil
}

// digestOf stands for what one upstream adds to one of the client's listings. It is zero if that is nothing.
func (n *notifier) digestOf(s listing.Source, kind catalogue.Kind) (digest uint64) {
	name := s.Upstream.Name
	switch {
	case kind == catalogue.Tools && n.client.Searches(): // the listing has only the upstream's name
		return maphash.String(seed, name)
	case kind == catalogue.Tools:
		for _, tool := range n.streams.Toolset.List(n.client, s, kind) {
			digest ^= maphash.String(seed, tool.Raw)
		}
		return digest
	case s.Catalogue.Counts[kind] > 0 && n.client.BeyondTools(name):
		return maphash.String(seed, name+s.Catalogue.Digests[kind])
	default:
		return 0
	}
}

// announce sends list_changed for each listing that has changed since the last call. It fails only if the client is gone.
func (n *notifier) announce(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.followSet()
	current, err := n.digests(ctx)
	if err != nil {
		return nil // the store is unavailable, and a later call will find the change
	}
	previous := n.announced
	n.announced = current
	n.detectsChanges = n.detectsChanges || len(previous) > 0
	for _, list := range n.lists {
		if n.detectsChanges && current[list] != previous[list] {
			if err := n.send(listChanged(list)); err != nil {
				return err
			}
		}
	}
	return nil
}

// announceNewRules is for a stream that is ending. If that is because the config's callers have changed, it
// sends list_changed. The client's next stream could not, since it knows nothing of the old rules.
func (n *notifier) announceNewRules(cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !errors.Is(cause, call.ErrCallerOutdated) || !n.client.Caller.HasOldRules() {
		return
	}
	for _, list := range n.lists {
		if list == string(catalogue.Tools) || n.announced[list] != 0 {
			_ = n.send(listChanged(list)) // the stream ends in any case
		}
	}
}
