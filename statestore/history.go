package statestore

import (
	"context"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream/state"
)

// Events returns a range of the history that all upstreams share.
func (s *Store) Events(ctx context.Context, span state.Range) ([]state.Event, error) {
	return s.history(ctx, s.keys.events(), span)
}

// Errors returns a range of an upstream's last 100 errors.
func (s *Store) Errors(ctx context.Context, key breaker.Key, span state.Range) ([]state.Event, error) {
	return s.history(ctx, s.keys.errors(key), span)
}

func (s *Store) history(ctx context.Context, stream string, span state.Range) (events []state.Event, err error) {
	records, err := s.readStream(ctx, stream, span)
	for _, f := range records {
		event := decode[state.Event](f["body"])
		event.ID, event.Time, event.Upstream = f["id"], f.time("at").UTC(), f["upstream"]
		events = append(events, event)
	}
	return events, err
}

// readStream returns each entry's fields, with its "id".
func (s *Store) readStream(ctx context.Context, stream string, span state.Range) ([]fields, error) {
	args := []string{"XREVRANGE", "+", "-", decimal(span.Limit)}
	if span.Forward {
		args[0], args[1], args[2] = "XRANGE", "-", "+"
	}
	if span.From != "" {
		args[1] = "(" + span.From
	}
	r, err := s.query(ctx, "history/read", []string{stream}, args...)
	return r.records(), err
}

// ClaimDelivery takes the lease on the webhook. A new webhook begins with the
// events since the given time. It fails with state.ErrOvertaken if the lease
// is held, or there is nothing to deliver.
func (s *Store) ClaimDelivery(ctx context.Context, holder string, now, until, since time.Time) (state.Delivery, error) {
	f, err := s.run(ctx, "delivery/claim", []string{s.keys.delivery(), s.keys.events()},
		holder, micros(now), micros(until), decimal(since.UnixMilli())+"-0", millis(deliveryLifetime))
	if err == nil && f["holder"] != holder {
		err = state.ErrOvertaken
	}
	return state.Delivery{Cursor: f["cursor"], Failures: int(f.int("failures"))}, err
}

// AdvanceDelivery stores the webhook's cursor, and moves the expiry of the holder's lease.
func (s *Store) AdvanceDelivery(ctx context.Context, holder string, d state.Delivery, until time.Time) error {
	return applied(s.run(ctx, "delivery/advance", []string{s.keys.delivery()}, holder, d.Cursor, decimal(d.Failures), micros(until)))
}
