// Package audit records who has changed what, and who has signed in and out.
package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// Action says what was done, as SUBJECT.VERB.
type Action string

// The actions of the admin API. OnUpstream gives the others.
const (
	UpstreamAdded   Action = "upstream.add"
	UpstreamChanged Action = "upstream.change"
	UpstreamRemoved Action = "upstream.remove"
	TokenStored     Action = "upstream.put_token"
	ToolSetSaved    Action = "toolset.put"
	ToolSetRemoved  Action = "toolset.remove"
	SessionEnded    Action = "session.end"
	CallerRemoved   Action = "caller.remove"
	BackupExported  Action = "backup.export"
	BackupRestored  Action = "backup.restore"
	SecretsResealed Action = "secrets.reseal"
)

// OnUpstream returns the audit action for an admin action on an upstream, such as disable.
func OnUpstream(verb string) Action { return Action("upstream." + verb) }

// The actions of people on their own behalf.
const (
	BrowserSignedIn     Action = "browser.sign_in"
	BrowserSignedOut    Action = "browser.sign_out"
	ClientSignedIn      Action = "client.sign_in"
	ClientRevoked       Action = "client.revoke"
	AccountConnected    Action = "account.connect"
	AccountDisconnected Action = "account.disconnect"
	LoginFinished       Action = "upstream.finish_login"
)

// Actions lists all actions except those that OnUpstream returns.
func Actions() []Action {
	return []Action{
		UpstreamAdded, UpstreamChanged, UpstreamRemoved, TokenStored, ToolSetSaved, ToolSetRemoved, SessionEnded, CallerRemoved, BackupExported, BackupRestored, SecretsResealed,
		BrowserSignedIn, BrowserSignedOut, ClientSignedIn, ClientRevoked, AccountConnected, AccountDisconnected, LoginFinished,
	}
}

// Subject returns the part before the dot.
func (a Action) Subject() Action {
	subject, _, _ := strings.Cut(string(a), ".")
	return Action(subject)
}

// Entry is one thing that was done. It holds no secret.
type Entry struct {
	ID   string    `json:"id,omitempty"`
	Time time.Time `json:"time"`
	// Actor is a caller's or an admin's name, or says which token was used. Email is set for a person.
	Actor   string `json:"actor"`
	Email   string `json:"email,omitempty"`
	Address string `json:"address,omitempty"`
	Action  Action `json:"action"`
	// Target is what was acted on, such as an upstream's name.
	Target string `json:"target,omitempty"`
	// Detail is written by the gateway, and Reason by the actor.
	Detail string `json:"detail,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Failed marks a change that ended in an error, and may have been made in part.
	Failed bool `json:"failed,omitempty"`
}

const (
	// MaxEntries is how many entries the store keeps.
	MaxEntries = 100_000
	// MaxTextLength is the most characters of each text in an entry.
	MaxTextLength = 500
	// maxUnsaved bounds the entries that an instance holds while the store is unavailable.
	maxUnsaved = 1000
)

// Store keeps the entries.
type Store interface {
	// AppendAudit stores an entry once, however often it is called with the same ID within 30 s.
	AppendAudit(ctx context.Context, e Entry) error
}

// Trail writes entries to the log and to the store.
type Trail struct {
	Store Store
	Log   *slog.Logger
	Now   func() time.Time

	mu      sync.Mutex
	unsaved []Entry
}

// Origin is where a request comes from. Actor is "" until an operator has been identified.
type Origin struct{ Actor, Email, Address, Reason string }

type originKey struct{}

// WithOrigin returns the context for a request. Every entry that is recorded under it has that origin.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns a context's origin, or the zero value if it has none.
func OriginOf(ctx context.Context) Origin {
	o, _ := ctx.Value(originKey{}).(Origin)
	return o
}

// Record writes an entry. An operator in the context's Origin takes the place of the entry's own actor.
// If the store is unavailable, the entry waits for Flush.
func (t *Trail) Record(ctx context.Context, e Entry) {
	origin := OriginOf(ctx)
	if origin.Actor != "" {
		e.Actor, e.Email = origin.Actor, origin.Email
	}
	e.ID, e.Time, e.Address, e.Reason = rand.Text(), t.Now().UTC(), origin.Address, cmp.Or(e.Reason, origin.Reason)
	for _, text := range []*string{&e.Actor, &e.Target, &e.Detail, &e.Reason} {
		*text = strings.Map(func(c rune) rune { return max(c, ' ') }, fmt.Sprintf("%.*s", MaxTextLength, *text))
	}
	t.Log.Info("audit", "actor", e.Actor, "email", e.Email, "address", e.Address, "action", e.Action, "target", e.Target, "detail", e.Detail, "reason", e.Reason, "failed", e.Failed)
	t.save(ctx, e)
}

// Flush stores the entries that have been waiting.
func (t *Trail) Flush(ctx context.Context) {
	t.mu.Lock()
	waiting := t.unsaved
	t.unsaved = nil
	t.mu.Unlock()
	t.save(ctx, waiting...)
}

func (t *Trail) save(ctx context.Context, entries ...Entry) {
	for len(entries) > 0 && t.Store.AppendAudit(ctx, entries[0]) == nil {
		entries = entries[1:]
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsaved = append(t.unsaved, entries...)
	if over := len(t.unsaved) - maxUnsaved; over > 0 {
		t.Log.Error("audit entries could not be stored, and are only in this log", "count", over)
		t.unsaved = t.unsaved[over:]
	}
}
