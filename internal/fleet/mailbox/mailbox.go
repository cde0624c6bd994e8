// Package mailbox lets a call in flight hear from requests that land on other instances.
package mailbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/secret"
)

// The errors of a Put.
var (
	ErrClosed = errors.New("the mailbox is not open")
	ErrTaken  = errors.New("the slot is taken")
)

// Slots holds texts by name. A slot is filled once, unless its name begins with "~".
type Slots map[string]string

// Store holds the mailboxes.
type Store interface {
	// PutMail opens the mailbox if it is given a lifetime.
	PutMail(ctx context.Context, id string, lifetime time.Duration, slots Slots) error
	ReadMail(ctx context.Context, id string, names []string) (Slots, error)
	DropMail(ctx context.Context, id string) error
}

// Service hands out mailboxes. With a key, their content is encrypted.
type Service struct {
	Store Store
	Keys  secret.Keyring
}

// Box is one mailbox.
type Box struct {
	Service
	id string
}

// Box returns the mailbox of an address. Whoever lacks any part of that cannot reach it.
func (o Service) Box(address ...string) Box {
	return Box{o, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", address)))}
}

// Open opens the mailbox for so long, with some slots filled.
func (b Box) Open(ctx context.Context, lifetime time.Duration, slots Slots) error {
	sealed := make(Slots, len(slots))
	for name, text := range slots {
		var err error
		if sealed[name], err = b.Keys.Seal(text, b.id+name); errors.Is(err, secret.ErrNoKey) {
			sealed[name] = "=" + text
		} else if err != nil {
			return err
		}
	}
	return b.Store.PutMail(ctx, b.id, lifetime, sealed)
}

// Put fills a slot of a mailbox that is open.
func (b Box) Put(ctx context.Context, name, text string) error {
	return b.Open(ctx, 0, Slots{name: text})
}

// Read returns those of the slots that are filled.
func (b Box) Read(ctx context.Context, names ...string) (Slots, error) {
	slots, err := b.Store.ReadMail(ctx, b.id, names)
	for name, stored := range slots {
		if text, plain := strings.CutPrefix(stored, "="); plain {
			slots[name] = text
		} else if slots[name], err = b.Keys.Open(stored, b.id+name); err != nil {
			return nil, err
		}
	}
	return slots, err
}

// Close removes the mailbox. If that fails, it expires.
func (b Box) Close(ctx context.Context) { _ = b.Store.DropMail(ctx, b.id) }

// Poll calls look until it is done, less and less often while it finds nothing.
func Poll(ctx context.Context, look func() (found, done bool)) error {
	const first = 5 * time.Millisecond
	for wait := first; ; wait = min(2*wait, fleet.CacheTTL) {
		switch found, done := look(); {
		case done:
			return nil
		case found:
			wait = first
		}
		if err := clock.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}
