package memstore

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/testkit"
)

// store is a server whose saves the test makes itself.
type store struct {
	*Server
	t      *testing.T
	path   string
	client *redis.Client
	log    *testkit.Output
}

func openAt(t *testing.T, path string) *store {
	t.Helper()
	s := &store{t: t, path: path, log: testkit.NewOutput(t, "the store")}
	var err error
	s.Server, err = Open(path, s.log.Logger())
	require.NoError(t, err)
	s.saver.stop()
	options, err := redis.ParseURL(s.URL())
	require.NoError(t, err)
	s.client = redis.NewClient(options)
	t.Cleanup(func() {
		_ = s.client.Close()
		s.kill()
	})
	return s
}

func open(t *testing.T) *store {
	t.Helper()
	return openAt(t, filepath.Join(t.TempDir(), "test.state"))
}

// kill ends the server without a last save.
func (s *store) kill() {
	s.stopClock()
	s.redis.Close()
	require.NoError(s.t, s.saver.files.close())
}

func (s *store) afterKill() *store {
	s.kill()
	return openAt(s.t, s.path)
}

func (s *store) do(commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		require.NoError(s.t, s.client.Do(s.t.Context(), args...).Err(), command)
	}
}

func (s *store) file(suffix string) []byte {
	s.t.Helper()
	data, err := os.ReadFile(s.path + suffix)
	require.NoError(s.t, err)
	return data
}

func TestEveryTypeOutlivesTheProcess(t *testing.T) {
	for name, restart := range map[string]func(*store) *store{
		"killed": (*store).afterKill,
		"closed": func(s *store) *store {
			require.NoError(s.t, s.Close())
			require.NoFileExists(s.t, s.path+".journal")
			return openAt(s.t, s.path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			s.do("SET text \xff\x00", "HSET hash a 1 b 2", "RPUSH list c a c", "SADD set x y", "ZADD sorted 1766783624000001 m inf n",
				"XADD stream 1-1 k v", "XADD stream 1-2 k v", "SET gone 1", "SET gone2 1", "SET old 1", "SET timed 1 EX 3600", "SET lasting 1 EX 3600")
			s.saver.save()
			s.do("XADD stream MAXLEN 2 2-1 k w", "DEL gone gone2", "RENAME old new", "PERSIST lasting", "HDEL hash b", "EXPIRE hash 7200")
			require.NoError(t, s.client.Eval(t.Context(), `return redis.call('hset', KEYS[1], 'by', 'script')`, []string{"scripted"}).Err())
			s.saver.save()
			s.do("XADD stream 3-1 k x", "EXPIRE scripted 60")
			s.saver.save()
			want := s.redis.Dump()

			s = restart(s)
			require.Equal(t, want, s.redis.Dump())
			require.Equal(t, "\xff\x00", s.client.Get(t.Context(), "text").Val())
			require.Equal(t, []redis.Z{{Score: 1766783624000001, Member: "m"}, {Score: math.Inf(1), Member: "n"}}, s.client.ZRangeWithScores(t.Context(), "sorted", 0, -1).Val())
			require.EqualValues(t, 3, s.client.XLen(t.Context(), "stream").Val())
			for key, ttl := range map[string]time.Duration{"timed": time.Hour, "hash": 2 * time.Hour, "scripted": time.Minute, "lasting": 0} {
				require.InDelta(t, ttl, s.redis.TTL(key), float64(ttl/2), key)
			}
		})
	}
}

func TestTransactionsAndFlushesAreSaved(t *testing.T) {
	s := open(t)
	s.do("SET flushed 1")
	s.saver.save()
	s.do("FLUSHALL")
	connection := s.client.Conn()
	defer connection.Close()
	require.NoError(t, connection.Do(t.Context(), "MULTI").Err())
	require.NoError(t, connection.Do(t.Context(), "SET", "queued", "1").Err())
	s.saver.save()
	require.NoError(t, connection.Do(t.Context(), "EXEC").Err())
	s.saver.save()
	require.Equal(t, []string{"queued"}, s.afterKill().redis.Keys())
}

func TestTimeAwayCounts(t *testing.T) {
	s := open(t)
	s.do("SET short 1 EX 60", "SET long 1 EX 7200", "SET lasting 1")
	s.stopClock()
	s.now = s.now.Add(-time.Hour) // as if all this had happened an hour ago
	s.saver.save()
	s = s.afterKill()
	require.Equal(t, []string{"lasting", "long"}, s.redis.Keys())
	require.InDelta(t, time.Hour, s.redis.TTL("long"), float64(time.Minute))
}

func TestSmallChangesWriteLittle(t *testing.T) {
	s := open(t)
	s.do("SET catalogue " + strings.Repeat("x", 1<<20))
	for range 100 {
		s.do("XADD events * body " + strings.Repeat("x", 1000))
	}
	s.saver.save()
	s = s.afterKill()
	snapshot := s.file("")

	s.do("GET catalogue", "DEL nothing")
	s.saver.save()
	require.NoFileExists(t, s.path+".journal")
	s.do("EXPIRE catalogue 60", "XADD events * body new", "SET pulse 1")
	s.saver.save()
	require.Less(t, len(s.file(".journal")), 1000)
	require.Equal(t, snapshot, s.file(""))
}

func TestLongJournalIsFoldedIntoTheSnapshot(t *testing.T) {
	s := open(t)
	s.do("SET key " + strings.Repeat("x", shortJournal))
	s.saver.save()
	obsolete := s.file(".journal")
	s.do("SET key new")
	s.saver.save()
	require.NoFileExists(t, s.path+".journal")

	require.NoError(t, os.WriteFile(s.path+".journal", obsolete, 0o600), "as if the process had ended before it removed the journal")
	require.Equal(t, "new", s.afterKill().client.Get(t.Context(), "key").Val())
}

func TestNoWriteIsMissedWhileSaving(t *testing.T) {
	s := open(t)
	writers := testkit.Go(func() []error {
		return testkit.Concurrently(4, func() (err error) {
			for i := 0; i < 200 && err == nil; i++ {
				s.client.Incr(t.Context(), fmt.Sprint("count", i))
				err = s.client.XAdd(t.Context(), &redis.XAddArgs{Stream: "events", MaxLen: 50, Values: []string{"k", "v"}}).Err()
			}
			return err
		})
	})
	var errs []error
	for errs == nil {
		select {
		case errs = <-writers:
		default:
		}
		s.saver.save()
	}
	require.Equal(t, make([]error, 4), errs)
	want := s.redis.Dump()
	require.Equal(t, want, s.afterKill().redis.Dump())
}

func TestUnreadableSnapshotIsSetAside(t *testing.T) {
	for cause, spoil := range map[string]func(string) string{
		"it ends too early":         func(file string) string { return file[:len(file)/2] },
		"damaged: it ends":          func(string) string { return "" },
		"a checksum does not match": func(file string) string { return strings.Replace(file, "value", "valve", 1) },
		"is not a state file":       func(string) string { return "{}" },
		"reads only version 1":      func(file string) string { return strings.Replace(file, header, magic+"2\n", 1) },
	} {
		s := open(t)
		s.do("SET key value")
		require.NoError(t, s.Close())
		spoiled := spoil(string(s.file("")))
		for range 2 {
			require.NoError(t, os.WriteFile(s.path, []byte(spoiled), 0o600))
			s = openAt(t, s.path)
			require.Contains(t, s.log.String(), cause)
			require.Empty(t, s.redis.Keys())
			require.NoError(t, s.Close())
		}
		aside, _ := filepath.Glob(s.path + ".unreadable-*")
		require.Len(t, aside, 2)
		require.Equal(t, spoiled, string(s.file(strings.TrimPrefix(aside[0], s.path))))
	}
}

func TestJournalCountsUpToItsDamage(t *testing.T) {
	for name, c := range map[string]struct {
		spoil    func(string) string
		setAside int
	}{
		"killed while writing": {func(file string) string { return file[:len(file)-3] }, 0},
		"damaged":              {func(file string) string { return strings.Replace(file, "second", "sekond", 1) }, 1},
	} {
		s := open(t)
		s.do("SET first 1")
		s.saver.save()
		s.do("SET second 1")
		s.saver.save()
		require.NoError(t, os.WriteFile(s.path+".journal", []byte(c.spoil(string(s.file(".journal")))), 0o600))
		s = s.afterKill()
		require.Equal(t, []string{"first"}, s.redis.Keys(), name)
		aside, _ := filepath.Glob(s.path + ".journal.unreadable-*")
		require.Len(t, aside, c.setAside, name)
		require.Equal(t, c.setAside, strings.Count(s.log.String(), "set aside"), name)
	}
}

func TestFailureToSaveIsReportedOnceAndMadeGood(t *testing.T) {
	s := open(t)
	require.NoError(t, os.MkdirAll(s.path+".journal/in-the-way", 0o700))
	s.do("SET key 1")
	for range 2 {
		s.saver.save()
		s.saver.failedAt = s.saver.failedAt.Add(-retryEvery)
	}
	require.Equal(t, 1, strings.Count(s.log.String(), "cannot be saved"))
	require.NoError(t, os.RemoveAll(s.path+".journal"))
	s.do("SET later 1")
	s.saver.save()
	require.Contains(t, s.log.String(), "being saved again")
	require.Equal(t, []string{"key", "later"}, s.afterKill().redis.Keys())
}

func TestFilesBelongToOneUserAndOneServer(t *testing.T) {
	s := open(t)
	s.do("SET key 1")
	s.saver.save()
	_, err := Open(s.path, s.log.Logger())
	require.ErrorIs(t, err, ErrInUse)
	if runtime.GOOS == "windows" {
		return // it has no permission bits
	}
	for _, suffix := range []string{"", ".journal", ".lock"} {
		info, err := os.Stat(s.path + suffix)
		require.NoError(t, err)
		require.EqualValues(t, 0o600, info.Mode().Perm(), suffix)
	}
}

func FuzzDecode(f *testing.F) {
	sample, err := appendFrame([]byte(header), batch{"id", []record{{Key: "k", Type: typeString, Items: []string{"v"}}}})
	require.NoError(f, err)
	f.Add(sample)
	f.Fuzz(func(t *testing.T, file []byte) {
		if batches, err := decode(file); err == nil {
			require.NotEmpty(t, batches)
		}
	})
}
