package layertest

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"example.com/breakwater/internal/fleet/mailbox"
)

type storedMailbox struct {
	slots   mailbox.Slots
	expires time.Time
}

// PutMail implements mailbox.Store.
func (s *Store) PutMail(_ context.Context, id string, lifetime time.Duration, slots mailbox.Slots) error {
	return s.roundTrip(func() (err error) {
		if lifetime > 0 && s.mailboxes[id] == nil {
			s.mailboxes[id] = &storedMailbox{mailbox.Slots{}, expiry(lifetime)}
		}
		box := s.mailboxes[id]
		if box == nil {
			return mailbox.ErrClosed
		}
		for name, text := range slots {
			if old, full := box.slots[name]; full && old != text && !strings.HasPrefix(name, "~") {
				err = mailbox.ErrTaken
			} else {
				box.slots[name] = text
			}
		}
		return err
	})
}

// ReadMail implements mailbox.Store.
func (s *Store) ReadMail(_ context.Context, id string, names []string) (mailbox.Slots, error) {
	return query(s, func() (mailbox.Slots, error) {
		found, box := mailbox.Slots{}, s.mailboxes[id]
		for _, name := range names {
			if box != nil && box.slots[name] != "" {
				found[name] = box.slots[name]
			}
		}
		return found, nil
	})
}

// DropMail implements mailbox.Store.
func (s *Store) DropMail(_ context.Context, id string) error {
	return s.roundTrip(func() error {
		delete(s.mailboxes, id)
		return nil
	})
}

// Nudge implements changefeed.Store.
func (s *Store) Nudge(_ context.Context, topic string, _ time.Time) error {
	return s.roundTrip(func() error {
		s.wakeUps[topic] = rand.Text()
		return nil
	})
}
