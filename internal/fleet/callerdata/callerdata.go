// Package callerdata is the contract for what is stored about each caller: the clients that it has signed in,
// and its credentials for upstreams. Each caller's records have a slot of their own on a cluster. They are
// text to the store, and the packages that own them seal what is secret.
package callerdata

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/fleet/session"
)

// Kind is a kind of record.
type Kind string

// The kinds.
const (
	// Grants are named by their ids. They all expire if none is written for GrantLifetime.
	Grants Kind = "grants"
	// Credentials are named by their upstreams' keys, and do not expire.
	Credentials Kind = "credentials"
)

// GrantLifetime is how long a client stays signed in without refreshing.
const GrantLifetime = 30 * 24 * time.Hour

// Ref names one record.
type Ref struct {
	Caller session.Caller
	Kind   Kind
	Name   string
}

// Change replaces a record with Next, if the stored text is still Seen. In both texts "" stands for no record.
type Change struct {
	Seen, Next string
	// Holder gives up its lease on the record, if it has one.
	Holder string
}

// ErrOvertaken says that a record is no longer the one that was seen.
var ErrOvertaken = errors.New("the caller's record has changed meanwhile")

// Listed is a caller in the index.
type Listed struct {
	Name session.Caller
	// Email is "" if it is not known.
	Email string
}

// Store holds the records, and an index of the callers who have signed in or have any. Each method is safe to repeat.
type Store interface {
	// Claim returns a record, and grants holder the lease on it unless another holder has that. Without a holder it only reads.
	Claim(ctx context.Context, ref Ref, holder string, now, until time.Time) (text string, granted bool, err error)
	// Swap returns the record as it is afterwards, also with ErrOvertaken. It adds the caller to the index.
	Swap(ctx context.Context, ref Ref, change Change) (text string, err error)
	// All returns, for each of the callers in turn, its records of one kind by their names.
	All(ctx context.Context, kind Kind, callers ...session.Caller) ([]map[string]string, error)

	// Enlist adds a caller to the index, or sets its email there.
	Enlist(ctx context.Context, caller Listed) error
	// Page returns up to limit callers of the index, in the order of their names, beginning after the given one.
	Page(ctx context.Context, after session.Caller, limit int) ([]Listed, error)
	// Emails returns the emails that the index has for the callers.
	Emails(ctx context.Context, callers ...session.Caller) (map[session.Caller]string, error)
	// Erase removes a caller's records and its entry in the index, and reports whether it had that entry.
	Erase(ctx context.Context, caller session.Caller) (listed bool, err error)
}

// Reader reads records as part of a round trip that it shares with other reads.
type Reader interface {
	ReadCallerRecord(ref Ref, done func(text string, err error))
}

// Each calls visit with every record of one kind, a page of callers at a time. It stops at the first error.
func Each(ctx context.Context, store Store, kind Kind, visit func(ref Ref, text string) error) error {
	const pageSize = 100
	for after := session.Caller(""); ; {
		page, err := store.Page(ctx, after, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		records, err := store.All(ctx, kind, NamesOf(page)...)
		if err != nil {
			return err
		}
		for i, caller := range page {
			for name, text := range records[i] {
				if err := visit(Ref{caller.Name, kind, name}, text); err != nil {
					return err
				}
			}
			after = caller.Name
		}
	}
}

// NamesOf returns the callers' names.
func NamesOf(callers []Listed) []session.Caller {
	names := make([]session.Caller, len(callers))
	for i, caller := range callers {
		names[i] = caller.Name
	}
	return names
}

// Rewrite replaces a record with the result of edit, and reports whether the record has changed. text is the record as it was
// last read. If another write came first, Rewrite starts again with the stored text, unless the record has been removed.
func Rewrite(ctx context.Context, store Store, ref Ref, text string, edit func(string) (string, error)) (changed bool, _ error) {
	const tries = 10
	for range tries {
		next, err := edit(text)
		if err != nil || next == text {
			return false, err
		}
		text, err = store.Swap(ctx, ref, Change{Seen: text, Next: next})
		if !errors.Is(err, ErrOvertaken) {
			return err == nil, err
		}
		if text == "" {
			return false, nil
		}
	}
	return false, ErrOvertaken
}

// Remove removes a record, also if it has changed since it was read as text.
func Remove(ctx context.Context, store Store, ref Ref, text string) error {
	_, err := Rewrite(ctx, store, ref, text, func(string) (string, error) { return "", nil })
	return err
}
