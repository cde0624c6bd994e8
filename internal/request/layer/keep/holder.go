package keep

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/kept"
)

// holder changes the entry that a request holds. If the store does not take a change, the entry
// comes to look like that of a dead instance, and a repeat is told that the outcome is unknown.
type holder struct {
	*request
	mu    sync.Mutex
	entry kept.Entry
}

// change runs swap, which replaces the entry only if the store still has it as seen. An earlier
// swap may have taken effect though its reply was lost. Then this one is run again, on the stored entry.
func (h *holder) change(swap func(seen kept.Entry) (kept.Entries, bool, error)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for range 2 {
		entries, done, err := swap(h.entry)
		current := entries[h.entry.Name]
		if err != nil || current.Holder != h.own.Holder {
			return err
		}
		h.entry = current
		if done {
			break
		}
	}
	return nil
}

// beat stores a heartbeat, which says that the holder is alive, and whether its client is still waiting.
func (h *holder) beat(ctx context.Context, awaited bool) {
	_ = h.change(func(seen kept.Entry) (kept.Entries, bool, error) { // the next beat tries again
		next := h.held(seen)
		next.Awaited = awaited && seen.Awaited
		return h.group.Replace(ctx, seen, next)
	})
}

// finish stores the call's result, and gives up the entry.
func (h *holder) finish(ctx context.Context, result kept.Result, answer []byte) {
	if len(answer) > kept.MaxAnswer {
		result, answer = kept.TooLarge, nil
	}
	h.settle(ctx, func(seen kept.Entry) (kept.Entries, bool, error) {
		next := h.released(seen)
		next.Result = result
		return h.group.Finish(ctx, seen, next, answer)
	})
}

// release puts back an entry whose answer is still stored.
func (h *holder) release(ctx context.Context, as kept.Entry) {
	h.settle(ctx, func(seen kept.Entry) (kept.Entries, bool, error) { return h.group.Replace(ctx, seen, h.released(as)) })
}

// remove makes the next equal call a new one.
func (h *holder) remove(ctx context.Context) {
	h.settle(ctx, func(seen kept.Entry) (kept.Entries, bool, error) { return h.group.Remove(ctx, seen) })
}

// released returns an entry without a holder, which expires after keep_result.
func (h *holder) released(e kept.Entry) kept.Entry {
	e.Holder, e.AliveUntil, e.Awaited = "", time.Time{}, false
	e.ExpiresAt = h.layer.Calls.Now().Add(h.call.KeepResult())
	return e
}

// settle makes the last change to the entry, and waits out a stall of the store.
func (h *holder) settle(ctx context.Context, swap func(seen kept.Entry) (kept.Entries, bool, error)) {
	if err := fleet.OutlastStall(ctx, func() error { return h.change(swap) }); err != nil {
		h.call.Upstream.Log.Warn("the end of a kept call could not be stored; a repeat will be told that its outcome is unknown", "error", err)
	}
}
