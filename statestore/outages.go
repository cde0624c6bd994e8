package statestore

import (
	"context"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream/outage"
	"example.com/breakwater/internal/upstream/state"
)

// outageEvents returns the arguments with which a script can say that an outage has begun or ended.
func outageEvents(key breaker.Key) named {
	began := state.Event{Type: state.OutageChanged, Class: string(reason.Unreachable), Message: "The upstream has gone away. Calls wait for it to come back."}
	ended := state.Event{Type: state.OutageChanged, Message: "The upstream is back, and the calls that waited go on."}
	if replica := key.Replica(); replica != "" {
		began.Message, ended.Message = "The replica "+replica+" has gone away.", "The replica "+replica+" is back."
	}
	return named{"outage_began", encode(began), "outage_ended", encode(ended)}
}

// Outages is the part of the store that holds outages.
func (s *Store) Outages() outage.Store { return outages{s} }

type outages struct{ store *Store }

// Begin implements outage.Store.
func (o outages) Begin(ctx context.Context, key breaker.Key, found outage.Detection) (breaker.Circuit, error) {
	args := append(outageEvents(key), "began", micros(found.Began), "hold_until", micros(found.HoldUntil), "last_success", micros(found.LastSuccess))
	return circuitOf(o.store.onUpstream(ctx, "upstream/begin_outage", key, found.At, args))
}

// End implements outage.Store.
func (o outages) End(ctx context.Context, key breaker.Key, probeBegan, now time.Time) (breaker.Circuit, error) {
	return circuitOf(o.store.onUpstream(ctx, "upstream/end_outage", key, now, append(outageEvents(key), "began", micros(probeBegan))))
}

// GiveUp implements outage.Store.
func (o outages) GiveUp(ctx context.Context, key breaker.Key, now, retryAt time.Time) (breaker.Circuit, error) {
	return circuitOf(o.store.onUpstream(ctx, "upstream/give_up", key, now, named{"retry_at", micros(retryAt)}))
}
