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
	// Stored is its definition as the store has it, which may be encrypted.
	Stored string
	// Definition is nil if Stored cannot be read. Err then says why.
	Definition config.Definition
	Err        error
}

// Encode returns the text to store for a definition. The text is encrypted if there is a
// key. Without a key, a definition that contains a secret fails with a *config.FieldError.
func (r *Registry) Encode(name string, d config.Definition) (string, error) {
	if !r.Keys.Empty() {
		return r.Keys.Seal(d.String(), sealLabel(name))
	}
	if field := d.Secret(); field != "" {
		return "", &config.FieldError{Field: field, Message: fmt.Sprintf("%s would have to be encrypted, but %v", field, secret.ErrNoKey)}
	}
	return d.String(), nil
}

// sealLabel binds an encrypted definition to its name.
func sealLabel(name string) string { return "definition:" + name }

// Decode reads what Encode returned.
func (r *Registry) Decode(name, stored string) *Added {
	added, text := &Added{Stored: stored}, stored
	if secret.Sealed(stored) {
		text, added.Err = r.Keys.Open(stored, sealLabel(name))
	}
	if added.Err == nil {
		added.Err = json.Unmarshal([]byte(text), &added.Definition)
	}
	if added.Err != nil {
		added.Definition, added.Err = nil, fmt.Errorf("its stored definition cannot be read: %w", added.Err)
	}
	return added
}

// upstream returns the config entry for the definition. If this build cannot use the definition, the entry has a Problem.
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
func (r *Registry) Shadowed(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.added[name] != nil && r.Find(name).Added == nil
}

// refresh adds a read of the added upstreams to reads, unless the cached copy is recent enough.
func (r *Registry) refresh(reads Reads) { r.read(reads, false, func(error) {}) }

// Reread is refresh that ignores the cache.
func (r *Registry) Reread(reads Reads) { r.read(reads, true, func(error) {}) }

// Sync reads the added upstreams now.
func (r *Registry) Sync(ctx context.Context) (err error) {
	reads := r.Reads()
	r.read(reads, true, func(e error) { err = e })
	reads.Send(ctx)
	return err
}

func (r *Registry) read(reads Reads, force bool, done func(error)) {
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
		isLatest := r.fresh.End(began, err)
		if !isLatest || d.Revision == known {
			return
		}
		added := make(map[string]*Added, len(d.Stored))
		for name, stored := range d.Stored {
			added[name] = r.added[name]
			if added[name] == nil || added[name].Stored != stored {
				added[name] = r.Decode(name, stored)
			}
		}
		r.added, r.revision = added, d.Revision
		r.rebuild(r.Snapshot().byName)
	})
}

// Resealed returns an added upstream's definition encrypted with the first key.
// It returns "" if that key is in use already, or the definition cannot be read.
func (r *Registry) Resealed(u *Upstream) (string, error) {
	if u.Added == nil || u.Added.Definition == nil || r.Keys.Current(u.Added.Stored, sealLabel(u.Name)) {
		return "", nil
	}
	return r.Encode(u.Name, u.Added.Definition)
}
