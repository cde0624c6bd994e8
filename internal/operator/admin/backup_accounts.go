package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream/percaller"
)

// checkAccounts fails if a backup has an account that is damaged, or that needs a key which the gateway had at export and lacks now.
func (s *Backups) checkAccounts(accounts []percaller.Saved) error {
	for _, saved := range accounts {
		if err := s.Registry.Accounts.Verify(saved); err != nil && !saved.Unreadable {
			return &config.FieldError{Field: "callers", Message: fmt.Sprintf("the account of %.300q at %.80q: %v", saved.Caller, saved.Key.Name(), err)}
		}
	}
	return nil
}

// accounts restores callers' accounts. There may be thousands, so the result has one item for each upstream and outcome.
func (r *restorer) accounts(ctx context.Context, accounts []percaller.Saved) error {
	if err := r.Registry.Sync(ctx); err != nil {
		return err
	}
	outcomes := make([]*[]string, len(accounts))
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(maxParallel)
	for i, saved := range accounts {
		if u := r.Registry.Find(saved.Key.Name()); u == nil || u.Key != saved.Key || r.Registry.Accounts.Verify(saved) != nil {
			outcomes[i] = &r.done.Skipped
			continue
		}
		running.Go(func() error {
			restored, err := r.Registry.Accounts.Restore(ctx, saved, r.overwrite)
			outcomes[i] = &r.done.Kept
			if restored {
				outcomes[i] = &r.done.Restored
			}
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return fmt.Errorf("restore callers' accounts: %w", err)
	}
	for _, outcome := range []*[]string{&r.done.Restored, &r.done.Kept, &r.done.Skipped} {
		counts := map[string]int{}
		for i, saved := range accounts {
			if outcomes[i] == outcome {
				counts[saved.Key.Name()]++
			}
		}
		*outcome = append(*outcome, describeAccounts(counts)...)
	}
	return nil
}

// describeAccounts returns items such as "docs: accounts of 3 callers", from the counts for each upstream.
func describeAccounts(counts map[string]int) (items []string) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] == 1 {
			items = append(items, name+": account of 1 caller")
		} else {
			items = append(items, fmt.Sprintf("%s: accounts of %d callers", name, counts[name]))
		}
	}
	return items
}
