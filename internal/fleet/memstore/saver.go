package memstore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"example.com/breakwater/internal/clock"
)

const (
	// saveEvery is how much of the latest work a killed process can lose.
	saveEvery = 200 * time.Millisecond
	// retryEvery is the pause after a failure to save.
	retryEvery = 5 * time.Second
	// maxRereads bounds how often one save reads the keys that were written while it was reading.
	maxRereads = 4
)

// saver copies what has changed from a server to its files. It runs beside the commands, and holds the
// server's lock only to read one value at a time.
type saver struct {
	server  *Server
	changes *changes
	files   *files
	log     *slog.Logger
	stop    func()

	// saved summarizes each key as the files have it.
	saved map[string]summary
	// failedAt is the time of the latest save if that failed, and zero otherwise.
	failedAt time.Time
}

type summary struct {
	digest  [sha256.Size]byte
	expires int64
	// lastID is that of a stream's newest entry.
	lastID string
}

func startSaver(server *Server, path string, log *slog.Logger) (*saver, error) {
	files, err := lockFiles(path)
	if err != nil {
		return nil, err
	}
	s := &saver{server: server, files: files, log: log}
	if err := s.restore(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the saved state: %w", err), files.close())
	}
	s.changes = watch(server.redis.Server())
	if err := s.saveAll(); err != nil {
		return nil, errors.Join(fmt.Errorf("save the state: %w", err), files.close())
	}
	s.stop = clock.Every(saveEvery, s.save)
	return s, nil
}

func (s *saver) restore() error {
	records, err := s.files.load(s.log)
	if err != nil {
		return err
	}
	for _, r := range records {
		if err := s.server.restore(r); err != nil {
			s.server.redis.FlushAll()
			return s.files.abandon(err, s.log)
		}
	}
	return nil
}

// save reports a failure once, and the gateway goes on from memory until saving works again.
func (s *saver) save() {
	failing := !s.failedAt.IsZero()
	if failing && time.Since(s.failedAt) < retryEvery {
		return
	}
	write, untracked := s.saveChanges, s.changes.takeUntracked()
	if failing || untracked || s.files.journalIsLong() {
		write = s.saveAll
	}
	err := write()
	s.failedAt = time.Time{}
	if err != nil {
		s.failedAt = time.Now()
	}
	switch {
	case err != nil && !failing:
		s.log.Error("the state cannot be saved; a restart would lose what changes from now on", "error", err)
	case err == nil && failing:
		s.log.Info("the state is being saved again")
	}
}

func (s *saver) saveAll() error {
	s.changes.takeKeys()
	s.saved = map[string]summary{}
	return s.files.replace(s.collect(s.server.redis.Keys()))
}

func (s *saver) saveChanges() error {
	records := s.collect(s.changes.takeKeys())
	if len(records) == 0 {
		return nil
	}
	return s.files.append(records)
}

// collect returns a record for each key that differs from its saved state, and updates s.saved. Keys that are written meanwhile
// are read too, so that all of a script's writes are saved together. If writes never pause, the next save has the rest.
func (s *saver) collect(keys []string) (records []record) {
	latest := map[string]record{}
	for round := 0; len(keys) > 0; round++ {
		for _, key := range keys {
			latest[key] = s.server.read(key, s.saved[key].lastID)
		}
		if round == maxRereads {
			break
		}
		keys = s.changes.takeKeys()
	}
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		if r, differs := s.difference(latest[key]); differs {
			records = append(records, r)
		}
	}
	return records
}

// difference leaves out a value that is saved already, as when only the TTL of a large catalogue is renewed.
func (s *saver) difference(r record) (_ record, differs bool) {
	before, wasSaved := s.saved[r.Key]
	if r.Type == typeNone {
		delete(s.saved, r.Key)
		return r, wasSaved
	}
	now := summary{digest: digestOf(r), expires: r.Expires}
	if r.Kept > 0 {
		now.lastID = before.lastID
	}
	if len(r.Entries) > 0 {
		now.lastID = r.Entries[len(r.Entries)-1].ID
	}
	s.saved[r.Key] = now
	if now.digest == before.digest {
		return record{Key: r.Key, Expires: r.Expires, Unchanged: true}, now.expires != before.expires
	}
	return r, true
}

func digestOf(r record) [sha256.Size]byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%s %#v %#v %d", r.Type, r.Scores, r.Entries, r.Kept)
	for _, item := range r.Items {
		fmt.Fprintf(hash, " %d:%s", len(item), item)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

func (s *saver) close() error {
	s.stop()
	if err := errors.Join(s.saveAll(), s.files.close()); err != nil {
		return fmt.Errorf("save the state: %w", err)
	}
	return nil
}
