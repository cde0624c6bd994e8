package memstore

import (
	"fmt"
	"slices"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// The answers of the TYPE command.
const (
	typeNone      = ""
	typeString    = "string"
	typeHash      = "hash"
	typeList      = "list"
	typeSet       = "set"
	typeSortedSet = "zset"
	typeStream    = "stream"
)

// record is one key as it is saved. Its field names are part of the file's format.
type record struct {
	Key string
	// Type is typeNone if the key has been deleted.
	Type string
	// Expires is in Unix milliseconds, or zero for never.
	Expires int64
	// Unchanged means that the key's previous record holds its value.
	Unchanged bool

	// Items holds a string's value, the members of a list or a set, or a hash's fields and values in turn.
	Items  []string
	Scores map[string]float64
	// Entries are a stream's. They follow the last Kept entries of the key's previous record.
	Entries []streamEntry
	Kept    int
}

type streamEntry struct {
	ID     string
	Values []string
}

// after returns the whole key, given its previous record.
func (r record) after(previous record) record {
	switch {
	case r.Unchanged:
		previous.Expires = r.Expires
		return previous
	case r.Kept > 0:
		kept := previous.Entries[max(len(previous.Entries)-r.Kept, 0):]
		r.Entries, r.Kept = append(kept, r.Entries...), 0
	}
	return r
}

// read returns a key. Of a stream it copies only the entries after savedID, if it still has that entry.
// Errors are dropped: they mean that the key has just been changed, and it will then be read again.
func (s *Server) read(key, savedID string) record {
	r := record{Key: key, Type: s.redis.Type(key), Expires: s.expiry(key)}
	switch r.Type {
	case typeString:
		text, _ := s.redis.Get(key)
		r.Items = []string{text}
	case typeHash:
		fields, _ := s.redis.HKeys(key)
		for _, field := range fields {
			r.Items = append(r.Items, field, s.redis.HGet(key, field))
		}
	case typeList:
		items, _ := s.redis.List(key)
		r.Items = slices.Clone(items)
	case typeSet:
		r.Items, _ = s.redis.Members(key)
	case typeSortedSet:
		members, _ := s.redis.ZMembers(key)
		r.Scores = make(map[string]float64, len(members))
		for _, member := range members {
			r.Scores[member], _ = s.redis.ZScore(key, member)
		}
	case typeStream:
		entries, _ := s.redis.Stream(key)
		r.Kept = countThrough(entries, savedID)
		for _, e := range entries[r.Kept:] {
			r.Entries = append(r.Entries, streamEntry(e))
		}
	}
	return r
}

// countThrough returns the number of entries up to and including the one with the id, or zero if none has it.
func countThrough(entries []miniredis.StreamEntry, id string) int {
	n := len(entries)
	for n > 0 && entries[n-1].ID != id {
		n--
	}
	return n
}

func (s *Server) expiry(key string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ttl := s.redis.TTL(key); ttl > 0 {
		return s.now.Add(ttl).UnixMilli()
	}
	return 0
}

// restore stores a key, unless it has expired since it was saved.
func (s *Server) restore(r record) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ttl := time.UnixMilli(r.Expires).Sub(s.now)
	if r.Expires != 0 && ttl <= 0 {
		return nil
	}
	switch r.Type {
	case typeNone:
		return nil
	case typeString:
		for _, text := range r.Items {
			err = s.redis.Set(r.Key, text)
		}
	case typeHash:
		s.redis.HSet(r.Key, r.Items...)
	case typeList:
		_, err = s.redis.Push(r.Key, r.Items...)
	case typeSet:
		_, err = s.redis.SetAdd(r.Key, r.Items...)
	case typeSortedSet:
		for member, score := range r.Scores {
			_, err = s.redis.ZAdd(r.Key, score, member)
		}
	case typeStream:
		for i := 0; i < len(r.Entries) && err == nil; i++ {
			_, err = s.redis.XAdd(r.Key, r.Entries[i].ID, r.Entries[i].Values)
		}
	default:
		return fmt.Errorf("a key has the type %q, which cannot be restored", r.Type)
	}
	if r.Expires != 0 {
		s.redis.SetTTL(r.Key, ttl)
	}
	return err
}
