package mailbox_test

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/layertest"
)

// spyStore keeps the slots of the latest write as they were stored.
type spyStore struct {
	*layertest.Store
	id      string
	written mailbox.Slots
}

func (s *spyStore) PutMail(ctx context.Context, id string, lifetime time.Duration, slots mailbox.Slots) error {
	s.id, s.written = id, maps.Clone(slots)
	return s.Store.PutMail(ctx, id, lifetime, slots)
}

// open returns an encrypted mailbox that lasts a minute, with "secret" in its slot "first".
func open(t *testing.T) (*spyStore, mailbox.Service, mailbox.Box) {
	keys, err := secret.Parse(secret.NewKey())
	require.NoError(t, err)
	store := &spyStore{Store: layertest.NewStore()}
	service := mailbox.Service{Store: store, Keys: keys}
	box := service.Box("ab", "c")
	require.NoError(t, box.Open(t.Context(), time.Minute, mailbox.Slots{"first": "secret"}))
	return store, service, box
}

func read(t *testing.T, box mailbox.Box, names ...string) mailbox.Slots {
	t.Helper()
	slots, err := box.Read(t.Context(), names...)
	require.NoError(t, err)
	return slots
}

func TestMailboxIsFoundOnlyAtItsWholeAddress(t *testing.T) {
	_, service, _ := open(t)
	require.Equal(t, mailbox.Slots{"first": "secret"}, read(t, service.Box("ab", "c"), "first", "empty"))
	for _, address := range [][]string{{"ab"}, {"a", "bc"}, {"abc"}, {"c", "ab"}} {
		require.Empty(t, read(t, service.Box(address...), "first"), address)
		require.ErrorIs(t, service.Box(address...).Put(t.Context(), "second", "text"), mailbox.ErrClosed)
	}
}

func TestSlotIsFilledOnceUnlessItsNameSaysOtherwise(t *testing.T) {
	_, _, box := open(t)
	require.ErrorIs(t, box.Put(t.Context(), "first", "other"), mailbox.ErrTaken)
	require.NoError(t, box.TryPut(t.Context(), "~pulse", "1"))
	require.NoError(t, box.TryPut(t.Context(), "~pulse", "2"))
	require.Equal(t, mailbox.Slots{"first": "secret", "~pulse": "2"}, read(t, box, "first", "~pulse"))
}

func TestMailboxEnds(t *testing.T) {
	for name, end := range map[string]func(mailbox.Box){
		"when it is closed":  func(box mailbox.Box) { box.Close(context.Background()) },
		"after its lifetime": func(mailbox.Box) { layertest.Advance(time.Minute) },
	} {
		layertest.Run(t, name, func(t *testing.T) {
			_, _, box := open(t)
			end(box)
			require.ErrorIs(t, box.TryPut(t.Context(), "second", "text"), mailbox.ErrClosed)
			require.Empty(t, read(t, box, "first"))
		})
	}
}

func TestContentIsEncryptedForItsSlot(t *testing.T) {
	store, _, box := open(t)
	sealed := store.written["first"]
	require.True(t, secret.Sealed(sealed))

	require.NoError(t, store.PutMail(t.Context(), store.id, 0, mailbox.Slots{"copied": sealed}))
	_, err := box.Read(t.Context(), "copied")
	require.Error(t, err)
}

func TestWithoutAKeyAnyTextComesBack(t *testing.T) {
	box, slots := mailbox.Service{Store: layertest.NewStore()}.Box("a"), mailbox.Slots{"empty": "", "sign": "=="}
	require.NoError(t, box.Open(t.Context(), time.Minute, slots))
	require.Equal(t, slots, read(t, box, "empty", "sign"))
}

func TestPutOutlastsAStall(t *testing.T) {
	layertest.Run(t, "of a write that has landed", func(t *testing.T) {
		store, _, box := open(t)
		store.LoseReplies(2)
		require.NoError(t, box.Put(t.Context(), "second", "text"), "its own earlier attempt has not taken the slot")
	})
	layertest.Run(t, "and its caller", func(t *testing.T) {
		store, _, box := open(t)
		store.Stop()
		time.AfterFunc(4*time.Second, store.Start)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, box.Put(ctx, "second", "text"))
	})
}

func TestPutGivesUpAfterFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _, box := open(t)
		store.Stop()
		began := time.Now()
		require.ErrorIs(t, box.TryPut(t.Context(), "second", "text"), fleet.ErrStoreUnavailable)
		require.Zero(t, time.Since(began))
		require.ErrorIs(t, box.Put(t.Context(), "second", "text"), fleet.ErrStoreUnavailable)
		require.Equal(t, 5*time.Second, time.Since(began))
	})
}
