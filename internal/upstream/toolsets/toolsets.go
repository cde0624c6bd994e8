// Package toolsets holds the tool sets that this instance serves, from the config file and from the admin API.
package toolsets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/upstream/state"
)

// Reader reads the added sets as part of a round trip that it shares with other reads.
type Reader interface {
	// ReadToolSets returns only the revision, if that is the known one.
	ReadToolSets(known string, done func(state.Definitions, error))
}

// Batch is a round trip that has yet to be made.
type Batch interface {
	Reader
	Send(ctx context.Context)
}

// Set is a tool set, with where it comes from.
type Set struct {
	*config.ToolSet
	// Stored is its definition as the store has it, and "" for a set from the file.
	Stored string
	// Err says why this build cannot read Stored. The set then has no tools, since the unreadable part might restrict them.
	Err error
}

// UnknownError is the name of a set that does not exist.
type UnknownError string

func (e UnknownError) Error() string {
	return fmt.Sprintf("there is no tool set called %.80q", string(e))
}

// Directory finds sets by name. If the file and the admin API use the same name, the file wins.
// It asks the store only about a set that is not in the file, and goes by its copy while the store is unavailable.
type Directory struct {
	// Reads returns an empty batch each time it is called.
	Reads func() Batch
	Now   func() time.Time

	current atomic.Pointer[map[string]Set]

	mu       sync.Mutex
	file     map[string]*config.ToolSet
	added    map[string]Set
	revision string
	fresh    fleet.Freshness
}

// Apply switches to the sets of a new config, and reports whether they differ.
func (d *Directory) Apply(file map[string]*config.ToolSet) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed = !reflect.DeepEqual(d.file, file)
	if changed {
		d.file = file
		d.merge()
	}
	return changed
}

// merge must be called with the lock held.
func (d *Directory) merge() {
	all := map[string]Set{}
	maps.Copy(all, d.added)
	for name, set := range d.file {
		all[name] = Set{ToolSet: set}
	}
	d.current.Store(&all)
}

func (d *Directory) sets() map[string]Set {
	if all := d.current.Load(); all != nil {
		return *all
	}
	return nil
}

// Find returns the named set without asking the store. Its ToolSet is nil if there is none.
func (d *Directory) Find(name string) Set { return d.sets()[name] }

// All returns the sets that this instance knows of, by name.
func (d *Directory) All() []Set {
	return slices.SortedFunc(maps.Values(d.sets()), func(a, b Set) int { return cmp.Compare(a.Name, b.Name) })
}

// Locate is Find for a set that may just have been added. It fails with an UnknownError if
// there is none, and with fleet.ErrStoreUnavailable if it cannot tell.
func (d *Directory) Locate(ctx context.Context, name string) (Set, error) {
	if d.Find(name).ToolSet == nil {
		if err := d.Sync(ctx); err != nil {
			return Set{}, err
		}
	}
	if set := d.Find(name); set.ToolSet != nil {
		return set, nil
	}
	return Set{}, UnknownError(name)
}

// Refresh adds a read of the added sets to r, unless the copy is recent enough.
func (d *Directory) Refresh(r Reader) { d.read(r, false, func(error) {}) }

// Sync reads the added sets now.
func (d *Directory) Sync(ctx context.Context) (err error) {
	batch := d.Reads()
	d.read(batch, true, func(e error) { err = e })
	batch.Send(ctx)
	return err
}

// SyncIfAny is Sync, unless this instance knows of no added set. A change then concerns none of its clients.
func (d *Directory) SyncIfAny(ctx context.Context) error {
	d.mu.Lock()
	none := len(d.added) == 0
	d.mu.Unlock()
	if none {
		return nil
	}
	return d.Sync(ctx)
}

func (d *Directory) read(r Reader, force bool, done func(error)) {
	began := d.Now()
	d.mu.Lock()
	due, known := d.fresh.Begin(began, force), d.revision
	d.mu.Unlock()
	if !due {
		return
	}
	r.ReadToolSets(known, func(read state.Definitions, err error) {
		defer done(err)
		d.mu.Lock()
		defer d.mu.Unlock()
		isLatest := d.fresh.End(began, err)
		if !isLatest || read.Revision == known {
			return
		}
		added := make(map[string]Set, len(read.Stored))
		for name, stored := range read.Stored {
			added[name] = d.added[name]
			if added[name].Stored != stored {
				added[name] = Decode(name, stored)
			}
		}
		d.added, d.revision = added, read.Revision
		d.merge()
	})
}

// Decode reads a stored definition.
func Decode(name, stored string) Set {
	var definition config.Definition
	set := Set{Stored: stored, Err: json.Unmarshal([]byte(stored), &definition)}
	if set.Err == nil {
		set.ToolSet, set.Err = config.DefineToolSet(name, definition)
	}
	if set.Err != nil {
		set.ToolSet = &config.ToolSet{Name: name, Tools: []config.Pattern{}}
	}
	return set
}
