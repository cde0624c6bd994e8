// Package mailbox passes messages between a call in flight and later requests, which may reach other instances.
package mailbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
)

// The errors of Put and TryPut.
var (
	ErrClosed = errors.New("the mailbox is not open")
	ErrTaken  = errors.New("the slot is taken")
)

// Slots holds texts by name. A slot can be filled only once, unless its name begins with "~".
type Slots map[string]string

// Store holds the mailboxes.
type Store interface {
	// PutMail opens the mailbox if it is given a lifetime. Putting the same text into a slot again succeeds.
	PutMail(ctx context.Context, id string, lifetime time.Duration, slots Slots) error
	ReadMail(ctx context.Context, id string, names []string) (Slots, error)
	DropMail(ctx context.Context, id string) error
}

// Service hands out mailboxes. If there is a key, their content is encrypted.
type Service struct {
	Store Store
	Keys  secret.Keyring
}

// Box is one mailbox.
type Box struct {
	service Service
	id      string
}

// Box returns the mailbox at an address. It cannot be reached without every part of the address.
func (s Service) Box(address ...string) Box {
	return Box{s, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", address)))}
}

// Open creates the mailbox, with some slots filled.
func (b Box) Open(ctx context.Context, lifetime time.Duration, slots Slots) error {
	sealed, err := b.seal(slots)
	if err != nil {
		return err
	}
	return b.service.Store.PutMail(ctx, b.id, lifetime, sealed)
}

// TryPut makes one attempt to fill a slot. If it fails with fleet.ErrStoreUnavailable, the slot may still be filled later.
func (b Box) TryPut(ctx context.Context, name, text string) error {
	return b.Open(ctx, 0, Slots{name: text})
}

// Put fills a slot with a text that must not be lost, and so outlasts a stall of the store. Every
// attempt sends the same bytes, so ErrTaken always means that somebody else has filled the slot.
func (b Box) Put(ctx context.Context, name, text string) error {
	sealed, err := b.seal(Slots{name: text})
	if err != nil {
		return err
	}
	return fleet.OutlastStall(ctx, func() error { return b.service.Store.PutMail(ctx, b.id, 0, sealed) })
}

func (b Box) seal(slots Slots) (Slots, error) {
	sealed := make(Slots, len(slots))
	for name, text := range slots {
		stored, err := b.service.Keys.SealIfKeyed(text, b.id+name)
		if err != nil {
			return nil, err
		}
		sealed[name] = stored
	}
	return sealed, nil
}

// Read is TryRead for a caller that cannot come back later, and so has to outlast a stall of the store.
func (b Box) Read(ctx context.Context, names ...string) (slots Slots, err error) {
	err = fleet.OutlastStall(ctx, func() (err error) {
		slots, err = b.TryRead(ctx, names...)
		return err
	})
	return slots, err
}

// TryRead returns those of the named slots that are filled.
func (b Box) TryRead(ctx context.Context, names ...string) (Slots, error) {
	slots, err := b.service.Store.ReadMail(ctx, b.id, names)
	for name, stored := range slots {
		if slots[name], err = b.service.Keys.OpenIfSealed(stored, b.id+name); err != nil {
			return nil, err
		}
	}
	return slots, err
}

// Close removes the mailbox. If that fails, the mailbox expires.
func (b Box) Close(ctx context.Context) { _ = b.service.Store.DropMail(ctx, b.id) }
