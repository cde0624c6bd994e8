package statestore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream/state"
)

// maxEvents is a day's worth at more than one a second.
const maxEvents = 100_000

// The scripts decide when a circuit changes, so each script is given these events in advance.
var upstreamCircuitEvents = circuitEvents("The circuit")

func circuitEvents(subject string) named {
	return named{
		"circuit_opened", encode(state.Event{
			Type: state.CircuitChanged, From: string(breaker.Closed), To: string(breaker.Open), Class: string(reason.CircuitOpen),
			Message: subject + " has opened: calls are refused at once until a trial succeeds.",
		}),
		"circuit_closed", encode(state.Event{
			Type: state.CircuitChanged, From: string(breaker.Open), To: string(breaker.Closed),
			Message: subject + " has closed: calls go through again.",
		}),
	}
}

// named is the arguments of a script that takes them as names and values.
type named []string

// add appends an argument if it applies. The script sees nil for one that does not.
func (n named) add(applies bool, name, value string) named {
	if !applies {
		return n
	}
	return append(n, name, value)
}

// upstreamStep runs a script from lua/upstream, and logs the events that it has written.
func (s *Store) upstreamStep(script scriptName, key breaker.Key, now time.Time, args named, done func(fields, error)) step {
	args = append(args, "key", string(key), "name", key.Name(), "now", micros(now), "lifetime", millis(upstreamLifetime), "max_events", decimal(maxEvents))
	if replica := key.Replica(); replica != "" {
		args = slices.Concat(args, circuitEvents("The circuit of the replica "+replica), named{"replica", replica})
	} else {
		args = append(args, upstreamCircuitEvents...)
	}
	return step{script: script, keys: s.keys.upstream(key, rand.Text()), args: args, done: func(r reply, err error) {
		f := r.fields()
		s.logEvents(key, f)
		if done != nil {
			done(f, err)
		}
	}}
}

func (s *Store) onUpstream(ctx context.Context, script scriptName, key breaker.Key, now time.Time, args named) (result fields, err error) {
	s.send(ctx, s.upstreamStep(script, key, now, args, func(f fields, e error) { result, err = f, e }))
	return result, err
}

// applied returns state.ErrOvertaken if a script has not made its conditional change.
func applied(f fields, err error) error {
	if err == nil && f["applied"] == "" {
		return state.ErrOvertaken
	}
	return err
}

func (s *Store) logEvents(key breaker.Key, f fields) {
	if f["event:100"] == "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if strings.HasPrefix(name, "event:") {
			event, level := decode[state.Event](f[name]), slog.LevelInfo
			if event.Alarming() {
				level = slog.LevelWarn
			}
			s.log.Log(context.Background(), level, event.Message, "upstream", key.Name(), "event", event.Type, "from", event.From, "to", event.To)
		}
	}
}

// encode returns the JSON that a value is stored as. Scripts never look inside it.
func encode[T any](value T) string {
	text, _ := json.Marshal(value) //nolint:errchkjson // plain structs
	return string(text)
}

// decode reads what encode wrote. What is absent or damaged reads as zero.
func decode[T any](text string) (value T) {
	if text != "" && json.Unmarshal([]byte(text), &value) != nil {
		return *new(T)
	}
	return value
}
