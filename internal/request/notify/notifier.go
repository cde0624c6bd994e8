package notify

import (
	"context"
	"hash/maphash"
	"sync"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// notifier sends one client list_changed when the catalogues behind its listings have changed.
type notifier struct {
	registry *registry.Registry
	client   call.Client
	// lists holds the capabilities that the client wants to hear about, such as "tools".
	lists []string
	send  func(wire.Message) error

	mu        sync.Mutex
	seed      maphash.Seed
	announced map[string]uint64
	// detectsChanges is clear until there has been a catalogue on /mcp/{name}. There
	// the client has the upstream's own listing, so the first catalogue is no change.
	detectsChanges bool
}

func (s *Streams) newNotifier(ctx context.Context, c call.Call, lists []string, send func(wire.Message) error) *notifier {
	n := &notifier{registry: s.Registry, client: c.Client, lists: lists, send: send, seed: maphash.MakeSeed()}
	n.detectsChanges = c.Client.Route.Aggregated() || c.Upstream.PinTools
	n.announced, _ = n.digests(ctx) // if this fails, the next catalogues count as a change
	return n
}

// digests returns a digest for each capability that has something to list.
func (n *notifier) digests(ctx context.Context) (map[string]uint64, error) {
	sources, err := listing.Sources(ctx, n.registry, n.client, catalogue.Tools)
	if err != nil {
		return nil, err
	}
	digests := map[string]uint64{}
	for _, s := range sources {
		for _, kind := range catalogue.Kinds() {
			if s.Catalogue.Counts[kind] > 0 && (kind == catalogue.Tools || n.client.Caller.AccessTo(s.Upstream.Name).BeyondTools()) {
				digests[kind.Capability()] ^= maphash.String(n.seed, s.Upstream.Name+s.Catalogue.Digests[kind])
			}
		}
	}
	return digests, nil
}

// announce sends list_changed for each listing that has changed since the last call. It fails only if the client is gone.
func (n *notifier) announce(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	current, err := n.digests(ctx)
	if err != nil {
		return nil // the store is unavailable, and a later call will find the change
	}
	previous := n.announced
	n.announced, n.detectsChanges = current, n.detectsChanges || len(previous) > 0
	for _, list := range n.lists {
		if n.detectsChanges && current[list] != previous[list] {
			if err := n.send(listChanged(list)); err != nil {
				return err
			}
		}
	}
	return nil
}
