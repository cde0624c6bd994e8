// Package kept stores the calls that may outlive their clients, and their answers.
//
// A group holds the calls that a new call might be a repeat of. Each call has an entry, which is written before the call is
// sent, so that a repeat finds it whatever happens to the instance. Every change of an entry is a compare-and-swap.
package kept

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"example.com/breakwater/internal/fleet/secret"
)

// MaxAnswer is the size of the largest answer that is kept.
const MaxAnswer = 1 << 20

// Entry is what the fleet knows about one call. Its JSON form is stored.
type Entry struct {
	Name string `json:"-"`
	// Holder is the request that is running the call or delivering its answer, or "". It is presumed dead after AliveUntil.
	Holder     string    `json:"holder,omitempty"`
	AliveUntil time.Time `json:"alive_until,omitzero"`
	// Beats counts the holder's heartbeats, and Awaited says whether its client was still waiting at the last one.
	Beats   int  `json:"beats,omitempty"`
	Awaited bool `json:"awaited,omitempty"`

	// Request is a digest of the tool and its arguments, and Round of the answers that the call carried to earlier questions.
	Request string `json:"request"`
	Round   string `json:"round,omitempty"`
	// Result is "" until the call has ended. Modern says in which era the answer is.
	Result    Result    `json:"result,omitempty"`
	Modern    bool      `json:"modern,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`

	// stored is the text that this value was read from, or "" for an entry that is not in the store.
	stored string
}

// Result is how a call has ended.
type Result string

// The results. All but TooLarge have an answer.
const (
	Answered Result = "answered"
	// Asked is a modern answer that has questions, after which the client calls again.
	Asked    Result = "asked"
	TooLarge Result = "too_large"
)

// Swap is one change of a group.
type Swap struct {
	// The entry with this Name is set to Text, if its stored text is still Seen. In both texts "" stands for no entry.
	Name, Seen, Text string
	// Answer is stored with the entry, unless it is "".
	Answer   string
	Lifetime time.Duration
	// OnlyFirst also requires that the group has no entry.
	OnlyFirst bool
}

// Store holds the groups. Swap and Entries return the texts of a group's entries, by name.
type Store interface {
	Swap(ctx context.Context, group string, s Swap) (map[string]string, error)
	Entries(ctx context.Context, group string) (map[string]string, error)
	Answer(ctx context.Context, group, name string) (string, error)
}

// Service hands out groups. If there is a key, their answers are encrypted.
type Service struct {
	Store Store
	Keys  secret.Keyring
	Now   func() time.Time
}

// Group is the calls under one address.
type Group struct {
	service Service
	id      string
}

// Group returns the group at an address. It cannot be reached without every part of the address.
func (s Service) Group(address ...string) Group { return Group{s, Digest(address...)} }

// Digest returns a short name for a list of texts.
func Digest(texts ...string) string {
	sum := sha256.New()
	for _, text := range texts {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(text), text) // a hash takes every write
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// Entries holds a group's entries by name.
type Entries map[string]Entry

func decode(texts map[string]string, err error) (Entries, error) {
	entries := make(Entries, len(texts))
	for name, text := range texts {
		e := Entry{Name: name, stored: text}
		_ = json.Unmarshal([]byte(text), &e) // a damaged entry reads as one that has expired
		entries[name] = e
	}
	return entries, err
}

// Read returns the group's entries.
func (g Group) Read(ctx context.Context) (Entries, error) {
	return decode(g.service.Store.Entries(ctx, g.id))
}

// AddFirst stores a new entry if the group has none. It returns the entries, and whether the new one is among them.
func (g Group) AddFirst(ctx context.Context, e Entry) (_ Entries, added bool, err error) {
	return g.swap(ctx, Swap{OnlyFirst: true}, e)
}

// Replace stores next in place of seen, unless the stored entry has changed. seen may be an entry that was never stored.
func (g Group) Replace(ctx context.Context, seen, next Entry) (_ Entries, replaced bool, err error) {
	return g.swap(ctx, Swap{Seen: seen.stored}, next)
}

// Finish is Replace that also stores an answer.
func (g Group) Finish(ctx context.Context, seen, next Entry, answer []byte) (_ Entries, replaced bool, err error) {
	sealed, err := g.service.Keys.SealIfKeyed(string(answer), g.id+next.Name)
	if err != nil {
		return nil, false, err
	}
	return g.swap(ctx, Swap{Seen: seen.stored, Answer: sealed}, next)
}

func (g Group) swap(ctx context.Context, s Swap, next Entry) (Entries, bool, error) {
	text, _ := json.Marshal(next) //nolint:errchkjson // a plain struct
	s.Name, s.Text, s.Lifetime = next.Name, string(text), max(next.ExpiresAt.Sub(g.service.Now()), time.Millisecond)
	entries, err := decode(g.service.Store.Swap(ctx, g.id, s))
	return entries, entries[next.Name].stored == s.Text, err
}

// Remove deletes an entry and its answer, unless the entry has changed.
func (g Group) Remove(ctx context.Context, seen Entry) (_ Entries, removed bool, err error) {
	entries, err := decode(g.service.Store.Swap(ctx, g.id, Swap{Name: seen.Name, Seen: seen.stored}))
	_, left := entries[seen.Name]
	return entries, err == nil && !left, err
}

// Answer returns the answer that is stored with an entry, or "" if it is gone.
func (g Group) Answer(ctx context.Context, e Entry) (string, error) {
	stored, err := g.service.Store.Answer(ctx, g.id, e.Name)
	if err != nil || stored == "" {
		return "", err
	}
	return g.service.Keys.OpenIfSealed(stored, g.id+e.Name)
}
