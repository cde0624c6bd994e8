package statestore

import (
	"context"
	"time"

	"example.com/breakwater/internal/fleet/mailbox"
)

// PutMail implements mailbox.Store. It fills slots of a mailbox, the hash through which instances exchange one call's messages.
func (s *Store) PutMail(ctx context.Context, id string, lifetime time.Duration, slots mailbox.Slots) error {
	args := []string{millis(max(lifetime, 0))}
	for name, value := range slots {
		args = append(args, name, value)
	}
	f, err := s.run(ctx, "mailbox/put", s.keys.mailbox(id), args...)
	switch {
	case err != nil:
		return err
	case f["open"] == "":
		return mailbox.ErrClosed
	case f["taken"] != "":
		return mailbox.ErrTaken
	default:
		return nil
	}
}

// ReadMail implements mailbox.Store.
func (s *Store) ReadMail(ctx context.Context, id string, names []string) (mailbox.Slots, error) {
	f, err := s.run(ctx, "key/read_fields", s.keys.mailbox(id), names...)
	return mailbox.Slots(f), err
}

// DropMail implements mailbox.Store.
func (s *Store) DropMail(ctx context.Context, id string) error {
	_, err := s.run(ctx, "key/delete", s.keys.mailbox(id))
	return err
}
