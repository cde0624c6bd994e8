package keep

import (
	"context"
	"maps"

	"example.com/breakwater/internal/fleet/kept"
)

// proofBeats is how many heartbeats show that an equal call's client is still waiting. By then its
// instance has noticed a cancellation or a closed connection from before this request, or has died.
const proofBeats = 3

// serveUnkeyed serves a call that may be the repeat of one whose client has gone. Without the store, it runs unprotected.
func (r *request) serveUnkeyed(ctx context.Context) error {
	entries, first, err := r.group.AddFirst(ctx, r.held(r.own))
	if err == nil && !first {
		var abandoned *kept.Entry
		abandoned, err = r.takeAbandonedCall(ctx, entries)
		if err != nil {
			return r.outcomeUnknown(err)
		}
		if abandoned != nil {
			return r.deliverOnce(ctx, *abandoned)
		}
		entries, _, err = r.group.Replace(ctx, kept.Entry{}, r.held(r.own))
	}
	if err != nil {
		return r.layer.Next.Serve(ctx, r.w, r.call)
	}
	return r.run(ctx, entries[r.own.Name], nil)
}

// takeAbandonedCall waits until one of the earlier equal calls has ended without its client, and becomes
// its holder. It returns nil if all of them have been delivered, or still have a client that is waiting.
func (r *request) takeAbandonedCall(ctx context.Context, earlier kept.Entries) (taken *kept.Entry, err error) {
	open := maps.Clone(earlier)
	err = r.watch(ctx, earlier, func(entries kept.Entries) (settled bool, err error) {
		for name, first := range open {
			e, exists := entries[name]
			switch {
			case e.Holder == r.own.Holder: // the store took the last write, though its reply was lost
				taken = &e
			case !exists, r.isRunning(e) && e.Awaited && e.Beats >= first.Beats+proofBeats:
				delete(open, name)
			case r.hasExpired(e):
				delete(open, name)
				_, _, err = r.group.Remove(ctx, e)
			case !r.isRunning(e):
				taken, err = r.take(ctx, e)
			}
			if taken != nil || err != nil {
				return true, err
			}
		}
		return len(open) == 0, nil
	})
	return taken, err
}

// take makes the request the holder of an entry. It returns nil if another repeat has been quicker.
func (r *request) take(ctx context.Context, e kept.Entry) (*kept.Entry, error) {
	next := r.held(e)
	next.Awaited = true
	entries, taken, err := r.group.Replace(ctx, e, next)
	if !taken {
		return nil, err
	}
	return new(entries[e.Name]), nil
}

// deliverOnce delivers an answer that this request holds, and then forgets it. If this client has left too, the answer stays for the next repeat.
func (r *request) deliverOnce(ctx context.Context, e kept.Entry) error {
	err := r.deliver(ctx, e)
	h := &holder{request: r, entry: e}
	if r.clientLeft(ctx) {
		h.release(ctx, e)
	} else {
		h.remove(ctx)
	}
	return err
}
