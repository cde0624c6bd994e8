package gateway

import (
	"context"
	"hash/maphash"
	"sync"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
)

// herald tells one client when the catalogues behind its listings have changed.
type herald struct {
	route
	lists []string
	say   func(wire.Message) error

	mu   sync.Mutex
	seed maphash.Seed
	told map[string]uint64
	// listed is set once there has been a catalogue.
	listed bool
}

func (r route) newHerald(ctx context.Context, lists []string, say func(wire.Message) error) *herald {
	h := &herald{route: r, lists: lists, say: say, seed: maphash.MakeSeed()}
	h.told = h.digests(ctx)
	return h
}

// digests returns one for each capability that has something to list, or nil if it cannot tell.
func (h *herald) digests(ctx context.Context) map[string]uint64 {
	shelves, err := h.shelves(ctx, catalogue.Tools)
	if err != nil {
		return nil
	}
	digests := map[string]uint64{}
	for _, s := range shelves {
		for _, kind := range catalogue.Kinds() {
			if s.offered.Counts[kind] > 0 && (kind == catalogue.Tools || h.Caller.AccessTo(s.target.Name).BeyondTools()) {
				digests[kind.Capability()] ^= maphash.String(h.seed, s.target.Name+s.offered.Digests[kind])
			}
		}
	}
	return digests
}

// announce sends list_changed for each listing that differs from the last time.
func (h *herald) announce(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, told := h.digests(ctx), h.told
	if now == nil {
		return nil
	}
	// On /mcp/{name} the client has had the upstream's own listing, so a first catalogue is no change.
	if h.told, h.listed = now, h.listed || len(told) > 0; !h.merged && !h.target.PinTools && !h.listed {
		return nil
	}
	for _, list := range h.lists {
		if now[list] != told[list] {
			if err := h.say(wire.NewNotification(wire.Method("notifications/"+list+"/list_changed"), "")); err != nil {
				return err
			}
		}
	}
	return nil
}

// relays has the catalogue follow an upstream's word of a change. It reports whether a
// message is for the client, which it is not if that lists from the catalogue and would do so too early.
func (r route) relays(ctx context.Context, m wire.Message) bool {
	list := m.Method.ListChanged()
	if list == "" {
		return true
	}
	r.target.Tracker.ListChanged(ctx)
	return !r.merged && (list != string(catalogue.Tools) || !r.target.PinTools)
}
