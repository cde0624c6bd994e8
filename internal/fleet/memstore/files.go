package memstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// ErrInUse means that another process is saving to the same file.
var ErrInUse = errors.New("another process is using it")

// shortJournal is the size up to which a journal is never folded into the snapshot.
const shortJournal = 4 << 20

// files are a snapshot of all keys, which is only ever replaced as a whole, and a journal of the changes since.
// The journal spares a large snapshot from being written for each small change.
type files struct {
	snapshot, journal string
	// lock is held by the operating system, which releases it however the process ends.
	lock *flock.Flock

	snapshotID                string
	snapshotSize, journalSize int
}

func lockFiles(path string) (*files, error) {
	lock := flock.New(path+".lock", flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrInUse
	}
	if err != nil {
		return nil, fmt.Errorf("the saved state %s: %w", path, err)
	}
	return &files{snapshot: path, journal: path + ".journal", lock: lock}, nil
}

// load returns the saved keys. It sets aside what it cannot understand, and fails only if a file cannot be read or renamed.
func (f *files) load(log *slog.Logger) (map[string]record, error) {
	data, err := readFile(f.snapshot)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	snapshot, err := decode(data)
	if err != nil {
		return nil, f.abandon(err, log)
	}
	journal, err := f.loadJournal(log)
	if err != nil {
		return nil, err
	}
	records := map[string]record{}
	for _, b := range append(snapshot, journal...) {
		if b.Snapshot != snapshot[0].Snapshot {
			break // the process ended just after it had folded this journal into the snapshot
		}
		for _, r := range b.Records {
			records[r.Key] = r.after(records[r.Key])
		}
	}
	return records, nil
}

func (f *files) loadJournal(log *slog.Logger) ([]batch, error) {
	data, err := readFile(f.journal)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	batches, damage := decode(data)
	if damage == nil || errors.Is(damage, errCutShort) { // the process ended while it was writing the last batch
		return batches, nil
	}
	aside := f.journal + asideSuffix()
	if err := os.Rename(f.journal, aside); err != nil {
		return nil, err
	}
	log.Error("the latest changes to the saved state cannot be read, and are set aside", "cause", damage, "file", aside)
	return batches, nil
}

// abandon renames both files, so that nothing overwrites them.
func (f *files) abandon(cause error, log *slog.Logger) error {
	suffix := asideSuffix()
	if err := os.Rename(f.journal, f.journal+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(f.snapshot, f.snapshot+suffix); err != nil {
		return err
	}
	log.Error("the saved state cannot be read, and is set aside; starting without its sessions, sign-ins and admin states",
		"cause", cause, "file", f.snapshot+suffix)
	return nil
}

func asideSuffix() string {
	return ".unreadable-" + time.Now().UTC().Format("20060102T150405Z") + "-" + rand.Text()[:6]
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the user's own file
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// journalIsLong reports whether the journal has outgrown the snapshot, so that it is time to write a new snapshot.
func (f *files) journalIsLong() bool {
	return f.journalSize > min(max(shortJournal, f.snapshotSize), maxFileSize/2)
}

// replace writes a new snapshot, which makes the journal obsolete.
func (f *files) replace(records []record) error {
	id, draft := rand.Text(), f.snapshot+".new"
	data, err := appendFrame([]byte(header), batch{id, records})
	if err != nil {
		return fmt.Errorf("%s: %w", f.snapshot, err)
	}
	if err := writeDurably(draft, data); err != nil {
		_ = os.Remove(draft) // it would take up space on a full disk
		return err
	}
	if err := os.Rename(draft, f.snapshot); err != nil {
		return err
	}
	f.snapshotID, f.snapshotSize, f.journalSize = id, len(data), 0
	if err := os.Remove(f.journal); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func writeDurably(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) //nolint:gosec // the user's own file
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// append adds a batch to the journal. The operating system decides when it reaches the disk, so that an
// idle laptop's disk can rest. After a failure, the next write has to be a replace.
func (f *files) append(records []record) error {
	var data []byte
	flags := os.O_WRONLY | os.O_APPEND
	if f.journalSize == 0 {
		data, flags = []byte(header), flags|os.O_CREATE
	}
	data, err := appendFrame(data, batch{f.snapshotID, records})
	if err != nil {
		return fmt.Errorf("%s: %w", f.journal, err)
	}
	file, err := os.OpenFile(f.journal, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	f.journalSize += len(data)
	return errors.Join(err, file.Close())
}

func (f *files) close() error { return f.lock.Unlock() }
