package admin

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/upstream/percaller"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

const backupFormat = 1

// Backups exports, restores and reseals what the store keeps for good.
type Backups struct {
	*Upstreams
	Grants   *grant.Service
	ToolSets *ToolSets
}

// Backup holds admin states, added upstreams, approved tools, sign-ins, tool sets and callers' accounts. Its secrets are sealed as they are in the store.
type Backup struct {
	Format    int       `json:"format"`
	Taken     time.Time `json:"taken"`
	Upstreams []Saved   `json:"upstreams"`
	// Callers has no grants, since restoring one would bring back a sign-in that has been revoked.
	Callers []percaller.Saved `json:"callers,omitempty"`
	// ToolSets has the definitions of the added tool sets, by name.
	ToolSets map[string]json.RawMessage `json:"toolsets,omitempty"`
}

// Saved is one upstream in a backup. Fields that the upstream has no value for are left out.
type Saved struct {
	Name string `json:"name"`
	// Key identifies the URL that the approval and the token belong to.
	Key           breaker.Key `json:"key"`
	Definition    string      `json:"definition,omitempty"`
	Admin         state.Admin `json:"admin,omitzero"`
	Digest        string      `json:"approved_digest,omitempty"`
	ApprovedTools string      `json:"approved_tools,omitempty"`
	Token         state.Token `json:"token,omitzero"`
	SealedToken   string      `json:"sealed_token,omitempty"`
	// Unreadable is set if no key decrypted the secrets at export. The other upstreams can still be restored.
	Unreadable bool `json:"unreadable,omitempty"`
}

// Export returns a backup.
func (s *Backups) Export(ctx context.Context) (Backup, error) {
	b := Backup{Format: backupFormat, Taken: s.Now().UTC(), Upstreams: []Saved{}}
	if err := s.Registry.Warm(ctx); err != nil {
		return b, err
	}
	for _, u := range s.Registry.Snapshot().All {
		saved, err := s.export(ctx, u)
		if err != nil {
			return b, err
		}
		b.Upstreams = append(b.Upstreams, saved)
	}
	var err error
	if b.ToolSets, err = s.exportToolSets(ctx); err != nil {
		return b, err
	}
	b.Callers, err = s.Registry.Accounts.Export(ctx)
	return b, err
}

func (s *Backups) export(ctx context.Context, u *registry.Upstream) (saved Saved, err error) {
	stored := u.Tracker.Status()
	if stored == nil {
		return saved, &Conflict{Message: "the upstreams have just changed; try again"}
	}
	saved = Saved{Name: u.Name, Key: u.Key, Admin: stored.Admin, Token: stored.Token, SealedToken: stored.Token.Sealed}
	if u.Added != nil {
		saved.Definition = u.Added.Stored
	}
	if stored.Approved != "" {
		approval, err := s.Registry.Store.LoadApproval(ctx, u.Key)
		if err != nil {
			return saved, err
		}
		saved.Digest, saved.ApprovedTools = approval.Digest, approval.Tools
	}
	saved.Unreadable = s.checkSecrets(saved) != nil
	return saved, nil
}

func (s *Backups) checkSecrets(saved Saved) error {
	if saved.Definition != "" {
		if err := s.Registry.Decode(saved.Name, saved.Definition).Err; err != nil {
			return err
		}
	}
	if why := s.Registry.SignInOf(&registry.Upstream{Key: saved.Key}).Effective(state.Token{Sealed: saved.SealedToken}).Unreadable; why != "" {
		return errors.New(why)
	}
	return nil
}
