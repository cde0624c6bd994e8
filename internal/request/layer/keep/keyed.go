package keep

import (
	"context"

	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/local"
)

// serveKeyed serves a call with an idempotency key. Its group has at most one entry. Without the store, the call is refused.
func (r *request) serveKeyed(ctx context.Context) error {
	entries, first, err := r.group.AddFirst(ctx, r.held(r.own))
	if err != nil {
		return err
	} else if first {
		return r.run(ctx, entries[r.own.Name], nil)
	}

	var (
		found kept.Entry
		// asked is the entry of the round whose questions this request answers, if it does.
		asked *kept.Entry
	)
	err = r.watch(ctx, entries, func(entries kept.Entries) (settled bool, err error) {
		found = entries[r.own.Name]
		switch {
		case found.Holder == r.own.Holder: // the store took the last write, though its reply was lost
			return true, nil
		case r.hasExpired(found): // or there is none, because the first call did not run
			asked = nil
		case found.Request != r.own.Request:
			return true, nil
		case r.answersQuestionsOf(found):
			asked = new(found)
		default:
			return !r.isRunning(found), nil
		}
		entries, settled, err = r.group.Replace(ctx, found, r.held(r.own))
		found = entries[r.own.Name]
		return settled, err
	})
	switch {
	case err != nil:
		return r.outcomeUnknown(err)
	case found.Holder == r.own.Holder:
		return r.run(ctx, found, asked)
	case found.Request != r.own.Request:
		return local.Error(r.w, r.call, wire.CodeInvalidParams,
			"this idempotency key has been used for another tool or other arguments, so the call did not run; give each call a key of its own")
	default:
		return r.deliver(ctx, found)
	}
}

// answersQuestionsOf reports whether the request is the next round of a call, and no repeat of an earlier one.
func (r *request) answersQuestionsOf(e kept.Entry) bool {
	return e.Result == kept.Asked && r.own.Round != "" && r.own.Round != e.Round
}
