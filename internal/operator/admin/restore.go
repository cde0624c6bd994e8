package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Restored is the result of Restore. Each item has the form "docs: sign-in".
type Restored struct {
	Restored []string `json:"restored"`
	// Kept lists the items that the store already had.
	Kept []string `json:"kept"`
	// Skipped lists the items whose upstream is gone, or has another URL or other readers (see config.Connection.Readers).
	Skipped []string `json:"skipped"`
}

// Restore stores what a backup has and the store lacks. What the store has is newer, and may be
// a refresh token that works, so it stays unless overwrite is set. A backup with a mistake changes nothing.
func (s *Backups) Restore(ctx context.Context, b Backup, overwrite bool) (Restored, error) {
	r := restorer{Backups: s, overwrite: overwrite, done: Restored{Restored: []string{}, Kept: []string{}, Skipped: []string{}}}
	if b.Format != backupFormat {
		message := fmt.Sprintf("the backup has format %d, and this build reads only %d", b.Format, backupFormat)
		return r.done, &config.FieldError{Field: "format", Message: message}
	}
	b.Upstreams = slices.DeleteFunc(slices.Clone(b.Upstreams), func(saved Saved) bool {
		lost := saved.Unreadable && s.checkSecrets(saved) != nil
		if lost {
			r.done.Skipped = append(r.done.Skipped, saved.Name+": all")
		}
		return lost
	})
	for _, saved := range b.Upstreams {
		if err := s.checkSaved(saved); err != nil {
			return r.done, &config.FieldError{Field: "upstreams", Message: fmt.Sprintf("upstream %.80q: %v", saved.Name, err)}
		}
	}
	if err := cmp.Or(s.checkAccounts(b.Callers), checkToolSets(b.ToolSets)); err != nil {
		return r.done, err
	}
	for _, saved := range b.Upstreams {
		if err := r.upstream(ctx, saved); err != nil {
			return r.done, fmt.Errorf("restore %s: %w", saved.Name, err)
		}
	}
	if err := r.toolSets(ctx, b.ToolSets); err != nil {
		return r.done, err
	}
	err := r.accounts(ctx, b.Callers)
	return r.done, err
}

func (s *Backups) checkSaved(saved Saved) error {
	if saved.Name == "" || saved.Key.Name() != saved.Name {
		return errors.New("its name and its key do not agree")
	}
	if !slices.Contains([]state.AdminState{"", state.Active, state.LazyLoading, state.Disabled, state.Quarantined, state.AutoDisabled}, saved.Admin.State) {
		return fmt.Errorf("%.40q is no admin state", saved.Admin.State)
	}
	tools := map[catalogue.Kind]string{catalogue.Tools: saved.ApprovedTools}
	if saved.Digest != "" && catalogue.New(catalogue.Server{}, "", tools).Approval().Digest != saved.Digest {
		return errors.New("its approved tools do not match their digest")
	}
	if err := s.checkSecrets(saved); err != nil || saved.Definition == "" {
		return err
	}
	u, err := s.savedUpstream(saved)
	if err != nil {
		return err
	}
	return s.Settings.CheckAdded(s.Registry.File(), u)
}

// savedUpstream returns the upstream that a backup's definition describes.
func (s *Backups) savedUpstream(saved Saved) (config.Upstream, error) {
	return s.Registry.File().Define(saved.Name, s.Registry.Decode(saved.Name, saved.Definition).Definition)
}

// restorer is one run of Restore.
type restorer struct {
	*Backups
	overwrite bool
	done      Restored
}

// item is one thing that a backup may hold for an upstream.
type item struct {
	name string
	// applies is false if the item belongs to an upstream that is gone, or has changed since the backup.
	inBackup, applies, inStore bool
	restore                    func(state.Event) error
}

// restoreItems restores each item that the backup has, and records the outcome.
func (r *restorer) restoreItems(upstream string, items ...item) error {
	for _, it := range items {
		if !it.inBackup {
			continue
		}
		outcome := &r.done.Kept
		if !it.applies {
			outcome = &r.done.Skipped
		} else if !it.inStore || r.overwrite {
			err := it.restore(state.Event{Type: state.Restored, Message: "An operator restored its " + it.name + "."})
			if err == nil {
				outcome = &r.done.Restored
			} else if !errors.Is(err, state.ErrOvertaken) {
				return err
			}
		}
		*outcome = append(*outcome, upstream+": "+it.name)
	}
	return nil
}

func (r *restorer) upstream(ctx context.Context, saved Saved) error {
	if err := r.Registry.Sync(ctx); err != nil {
		return err
	}
	old := r.Registry.Find(saved.Name)
	err := r.restoreItems(saved.Name, item{
		name: "definition", inBackup: saved.Definition != "", applies: old == nil || old.Added != nil, inStore: old != nil,
		restore: func(event state.Event) error {
			d := state.Decision{Admin: saved.Admin, Event: event}
			d.Admin.State = cmp.Or(d.Admin.State, state.Quarantined)
			saved.Admin = state.Admin{} // it is restored with the definition
			return r.define(ctx, saved.Name, old, r.Registry.Decode(saved.Name, saved.Definition).Definition, d)
		},
	})
	if err == nil {
		err = r.Registry.Sync(ctx)
	}
	if err != nil {
		return err
	}
	u := r.Registry.Find(saved.Name)
	if u == nil {
		return r.restoreState(ctx, saved, nil, new(state.Status))
	}
	if _, err := r.Registry.Statuses(ctx, u); err != nil {
		return err
	}
	return r.restoreState(ctx, saved, u, u.Tracker.Status())
}

// tokenApplies reports whether a saved token may be used for an upstream. It may not if other parties could now read it.
func (r *restorer) tokenApplies(saved Saved, u *registry.Upstream) bool {
	if then, err := r.savedUpstream(saved); err == nil && then.Readers() != u.Readers() {
		return false
	}
	return u.Added == nil || !r.Registry.SignInOf(u).SealedForOtherReaders(saved.SealedToken) // the backup may have been edited
}

// restoreState restores all but the definition. u is nil if the upstream does not exist.
func (r *restorer) restoreState(ctx context.Context, saved Saved, u *registry.Upstream, stored *state.Status) error {
	sameURL := u != nil && u.Key == saved.Key
	return r.restoreItems(saved.Name, item{
		name: "approved tools", inBackup: saved.Digest != "", applies: sameURL, inStore: stored.Approved != "",
		restore: func(event state.Event) error {
			approval, unchanged := catalogue.Approval{Digest: saved.Digest, Tools: saved.ApprovedTools}, state.Admin{Revision: stored.Admin.Revision}
			return r.Store.Decide(ctx, u.Key, state.Decision{At: r.Now(), Admin: unchanged, Approval: approval, Event: event})
		},
	}, item{
		name: "sign-in", inBackup: saved.Token.Held, applies: sameURL && r.tokenApplies(saved, u), inStore: stored.Token.Held,
		restore: func(event state.Event) error {
			token := saved.Token
			token.Sealed, token.Revision, token.Serial = saved.SealedToken, stored.Token.Revision, stored.Token.Serial+1
			_, err := r.Registry.SignInOf(u).Store.SaveToken(ctx, u.Key, state.TokenChange{At: r.Now(), Token: token, Wake: true, Event: &event})
			return err
		},
	}, item{
		name: "admin state", inBackup: saved.Admin.State != "", applies: u != nil, inStore: stored.Admin.State != "",
		restore: func(event state.Event) error {
			saved.Admin.Revision = stored.Admin.Revision
			return r.Store.Decide(ctx, u.Key, state.Decision{At: r.Now(), Admin: saved.Admin, Event: event})
		},
	})
}
