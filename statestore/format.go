package statestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/breakwater/internal/upstream/state"
)

// format is the layout of keys and fields that this build reads and writes.
// Starting an instance never changes the format of a store.
const format = "1"

// verifyEvery is how soon a busy instance notices that the store was emptied or migrated.
const verifyEvery = 5 * time.Second

// formatWatch remembers the latest check of the store's format.
type formatWatch struct {
	mu      sync.Mutex
	checked time.Time
	refusal error
}

const emptiedMessage = "Redis has been emptied. Sessions, sign-ins, admin states and added upstreams are lost, " +
	"and the gateway has started again from its config file."

func (s *Store) verifyStep() step {
	emptied := encode(state.Event{Type: state.StoreEmptied, Message: emptiedMessage})
	return step{
		script: "format/verify", keys: []string{s.keys.format(), s.keys.events()},
		args: []string{format, micros(time.Now()), decimal(maxEvents), emptied},
	}
}

func (s *Store) verifyFirst(ctx context.Context) error {
	first := s.verifyStep()
	first.args = first.args[:1] // a store that is empty now may just be new
	found, err := fieldsOf(s.pipeline(ctx, []step{first})[0])
	if err != nil {
		return err
	}
	s.format.checked = time.Now()
	return refuseUnknown(found["format"])
}

// sendVerified sends the steps, and with them a check of the format when one is
// due, so that no instance needs a timer for it. Nothing is sent to a store
// whose format is known to be foreign.
func (s *Store) sendVerified(ctx context.Context, steps []step) ([]*redis.Cmd, error) {
	w := &s.format
	w.mu.Lock()
	due, refusal := time.Since(w.checked) >= verifyEvery, w.refusal
	if due {
		w.checked = time.Now()
	}
	w.mu.Unlock()

	switch {
	case refusal != nil && !due:
		return nil, refusal
	case refusal != nil:
		cmds := s.pipeline(ctx, []step{s.verifyStep()})
		if err := s.verified(cmds[0]); err != nil {
			return cmds, err
		}
	case due:
		cmds := s.pipeline(ctx, slices.Insert(slices.Clip(steps), 0, command(nil, "GET", s.keys.format())))
		if found, err := replyOf(cmds[0]); found.first() == format {
			return cmds[1:], nil
		} else if err == nil {
			cmds[0] = s.pipeline(ctx, []step{s.verifyStep()})[0]
		}
		return cmds[1:], s.verified(cmds[0])
	}
	return s.pipeline(ctx, steps), nil
}

// verified records the result of a format check, and returns an error while the format is unknown to this build.
func (s *Store) verified(cmd *redis.Cmd) error {
	w := &s.format
	found, err := fieldsOf(cmd)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.checked = time.Time{}
		return w.refusal
	}
	if found["created"] != "" {
		s.log.Error(emptiedMessage, "event", state.StoreEmptied)
	}
	refusal := refuseUnknown(found["format"])
	if refusal != nil && w.refusal == nil {
		s.log.Error("no longer using Redis", "error", refusal)
	}
	w.refusal = refusal
	return refusal
}

var errUnknownFormat = errors.New("run the release that wrote it, or choose another BREAKWATER_KEY_PREFIX")

func refuseUnknown(found string) error {
	if found == format {
		return nil
	}
	return fmt.Errorf("its data has format %.20q and this build knows only format %q; %w", found, format, errUnknownFormat)
}
