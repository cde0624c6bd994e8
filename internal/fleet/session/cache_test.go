package session

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
)

func TestCacheDropsTheLongestUnused(t *testing.T) {
	c := newCache(30)
	a, b, d := &Session{ref: Ref{ID: "a"}}, &Session{ref: Ref{ID: "b"}}, &Session{ref: Ref{ID: "d"}}
	c.put(a, 10)
	c.put(b, 10)
	c.put(d, 10)
	require.Same(t, a, c.get(a.ref))

	c.put(d, 20)
	require.Nil(t, c.get(b.ref))
	require.Same(t, a, c.get(a.ref))
	c.remove(a.ref)
	c.remove(d.ref)
	require.Equal(t, 30, c.freeBytes)
}

func TestTemporaryNotesAreBounded(t *testing.T) {
	now, notes := time.Now(), Notes{noteLevel: "debug"}
	for i := range 2 * maxTemporary {
		now = now.Add(time.Second)
		notes = notes.with(notes.outdated(now)).with(Cancelled(wire.ID(strconv.Itoa(i)), now))
	}
	require.Len(t, notes, maxTemporary+2)
	require.True(t, notes.WasCancelled(wire.ID(strconv.Itoa(2*maxTemporary-1)), now))
	require.Equal(t, Notes{noteLevel: "debug"}, notes.with(notes.outdated(now.Add(temporaryLifetime+time.Second))))
}
