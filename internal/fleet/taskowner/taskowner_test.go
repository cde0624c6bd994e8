package taskowner

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
)

// store is unavailable while it is nil.
type store struct{ records map[Key]Record }

func (s *store) Save(_ context.Context, records []Record) error {
	if s.records == nil {
		return fleet.ErrStoreUnavailable
	}
	for _, r := range records {
		s.records[r.Key] = r
	}
	return nil
}

func (s *store) Read(_ context.Context, keys []Key, _ session.Caller, _ time.Duration) (owners []session.Caller, _ error) {
	if s.records == nil {
		return nil, fleet.ErrStoreUnavailable
	}
	for _, key := range keys {
		owners = append(owners, s.records[key].Owner)
	}
	return owners, nil
}

var alice, bob = Viewer{"alice", "docs", "session-a"}, Viewer{"bob", "docs", "session-b"}

func check(t *testing.T, o *Owners, v Viewer, ids ...wire.TaskID) []Ownership {
	t.Helper()
	found, err := o.Check(t.Context(), v, ids...)
	require.NoError(t, err)
	return found
}

func TestTwoCallersMayEachOwnATaskUnderOneID(t *testing.T) {
	s := &store{map[Key]Record{}}
	claiming, other := &Owners{Store: s, Now: time.Now}, &Owners{Store: s, Now: time.Now}
	claiming.Claim(t.Context(), alice, "1", 0)
	claiming.Claim(t.Context(), bob, "1", 0)
	claiming.Claim(t.Context(), bob, "2", 0)
	require.Equal(t, []Ownership{Own, Foreign, Unrecorded}, check(t, other, alice, "1", "2", "3"))
	require.Equal(t, []Ownership{Own, Own, Unrecorded}, check(t, other, bob, "1", "2", "3"))
}

func TestClaimOutlastsAnOutageOfTheStore(t *testing.T) {
	s := new(store)
	claiming, other := &Owners{Store: s, Now: time.Now}, &Owners{Store: s, Now: time.Now}
	claiming.Claim(t.Context(), alice, "1", 0)
	require.Equal(t, []Ownership{Foreign}, check(t, claiming, bob, "1"))
	_, err := other.Check(t.Context(), bob, "1")
	require.ErrorIs(t, err, fleet.ErrStoreUnavailable, "an instance that has not seen the task must not guess")

	s.records = map[Key]Record{}
	claiming.SavePending(t.Context())
	require.Equal(t, []Ownership{Own}, check(t, other, alice, "1"))
}

func TestRecordOutlastsItsTaskWithinBounds(t *testing.T) {
	for ttl, want := range map[int64]time.Duration{60_000: MinLifetime + time.Minute, 0: MaxLifetime, -1: MaxLifetime, 1 << 62: MaxLifetime} {
		s := &store{map[Key]Record{}}
		(&Owners{Store: s, Now: time.Now}).Claim(t.Context(), alice, "1", ttl)
		require.Equal(t, want, s.records[alice.keys("1")[0]].Lifetime, ttl)
	}
}
