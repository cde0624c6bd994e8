package registry

import (
	"context"
	"encoding/json"
	"fmt"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/upstream/state"
)

// Added is an upstream from the admin API.
type Added struct {
	// Stored is its text in the store.
	Stored string
	// Definition is nil if that cannot be read, and Err says why.
	Definition config.Definition
	Err        error
}

// Encode returns the text to store for a definition. It is encrypted if there is
// a key, and fails with a *config.FieldError if it needs one and there is none.
func (r *Roster) Encode(name string, d config.Definition) (string, error) {
	if !r.Keys.Empty() {
		return r.Keys.Seal(d.String(), placeOf(name))
	}
	if field := d.Secret(); field != "" {
		return "", &config.FieldError{Field: field, Message: fmt.Sprintf("%s would have to be encrypted, but %v", field, secret.ErrNoKey)}
	}
	return d.String(), nil
}

func placeOf(name string) string { return "definition:" + name }

// Decode reads what Encode returned.
func (r *Roster) Decode(name, stored string) *Added {
	added, text := &Added{Stored: stored}, stored
	if secret.Sealed(stored) {
		text, added.Err = r.Keys.Open(stored, placeOf(name))
	}
	if added.Err == nil {
		added.Err = json.Unmarshal([]byte(text), &added.Definition)
	}
	if added.Err != nil {
		added.Definition, added.Err = nil, fmt.Errorf("its stored definition cannot be read: %w", added.Err)
	}
	return added
}

// upstream never fails: a definition that this build cannot use is that upstream's problem.
func (a *Added) upstream(name string, file config.Config) config.Upstream {
	u, err := file.Define(name, a.Definition)
	if a.Err != nil {
		err = a.Err
	}
	if err != nil {
		u.Name, u.Problem = name, err.Error()
	}
	return u
}

// Shadowed reports whether an upstream was added under a name that the file has too.
func (r *Roster) Shadowed(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.added[name] != nil && r.Find(name).Added == nil
}

// Refresh adds a read of the added upstreams to reads, unless the last one can still be trusted.
func (r *Roster) Refresh(reads Reads) { r.read(reads, false, func(error) {}) }

// Reread adds that read in any case.
func (r *Roster) Reread(reads Reads) { r.read(reads, true, func(error) {}) }

// Sync reads the added upstreams now.
func (r *Roster) Sync(ctx context.Context) (err error) {
	reads := r.Reads()
	r.read(reads, true, func(e error) { err = e })
	reads.Send(ctx)
	return err
}

func (r *Roster) read(reads Reads, force bool, done func(error)) {
	began := r.Now()
	r.mu.Lock()
	due, known := r.fresh.Begin(began, force), r.revision
	r.mu.Unlock()
	if !due {
		return
	}
	reads.ReadDefinitions(known, func(d state.Definitions, err error) {
		defer done(err)
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.fresh.End(began, err) || d.Revision == known {
			return
		}
		added := make(map[string]*Added, len(d.Stored))
		for name, stored := range d.Stored {
			if added[name] = r.added[name]; added[name] == nil || added[name].Stored != stored {
				added[name] = r.Decode(name, stored)
			}
		}
		r.added, r.revision = added, d.Revision
		r.rebuild(false)
	})
}

// UnknownError is the name of an upstream that there is not.
type UnknownError string

func (e UnknownError) Error() string {
	return fmt.Sprintf("there is no upstream called %.80q", string(e))
}

// Locate returns the named target. It fails with an UnknownError if there is none,
// and with fleet.ErrStoreAway if it cannot tell. Whatever is due of the target's own reads,
// and those that also adds, share one round trip.
func (r *Roster) Locate(ctx context.Context, name string, also func(*Target, Reads)) (*Target, error) {
	if r.Find(name) == nil {
		if err := r.Sync(ctx); err != nil { // it may have been added a moment ago
			return nil, err
		}
	}
	for t := r.Find(name); t != nil; t = r.Find(name) {
		reads := r.Reads()
		if t.Added != nil {
			r.Refresh(reads)
		}
		t.Refresh(reads)
		if also != nil {
			also(t, reads)
		}
		if reads.Send(ctx); r.Find(name) == t {
			return t, nil
		}
	}
	return nil, UnknownError(name)
}

// Resealed returns an added upstream's stored text under the first key, or "" if it has that or cannot be read.
func (r *Roster) Resealed(t *Target) (string, error) {
	if t.Added == nil || t.Added.Definition == nil || r.Keys.Current(t.Added.Stored, placeOf(t.Name)) {
		return "", nil
	}
	return r.Encode(t.Name, t.Added.Definition)
}
