package kept_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/layertest"
)

func newService(t *testing.T) (kept.Service, *layertest.Store) {
	t.Helper()
	keys, err := secret.Parse(secret.NewKey())
	require.NoError(t, err)
	store := layertest.New(t).Store
	return kept.Service{Store: store.KeptCalls(), Keys: keys, Now: time.Now}, store
}

func TestDigestKeepsItsTextsApart(t *testing.T) {
	digests := map[string]bool{}
	for _, texts := range [][]string{{"ab"}, {"a", "b"}, {"ab", ""}, {"", "ab"}, {"1:a1:b"}, {"a1:b"}} {
		require.NotContains(t, digests, kept.Digest(texts...), "%q", texts)
		digests[kept.Digest(texts...)] = true
	}
}

func TestEntryChangesOnlyFromWhatWasSeen(t *testing.T) {
	service, _ := newService(t)
	ctx, group := t.Context(), service.Group("alice", "docs")
	entries, added, err := group.AddFirst(ctx, kept.Entry{Name: "call", Holder: "a"})
	require.NoError(t, err)
	require.True(t, added)
	first := entries["call"]

	_, added, _ = group.AddFirst(ctx, kept.Entry{Name: "other", Holder: "b"})
	require.False(t, added, "the group has an entry")
	_, replaced, _ := group.Replace(ctx, first, kept.Entry{Name: "call", Holder: "b"})
	require.True(t, replaced)
	_, replaced, _ = group.Replace(ctx, first, kept.Entry{Name: "call", Holder: "c"})
	require.False(t, replaced)
	entries, removed, _ := group.Remove(ctx, first)
	require.False(t, removed)
	require.Equal(t, "b", entries["call"].Holder)

	entries, removed, _ = group.Remove(ctx, entries["call"])
	require.True(t, removed)
	require.Empty(t, entries)
}

func TestAnswerIsSealedAndStaysInItsGroup(t *testing.T) {
	service, store := newService(t)
	ctx, group := t.Context(), service.Group("alice", "docs")
	entries, _, err := group.Finish(ctx, kept.Entry{}, kept.Entry{Name: "call", Result: kept.Answered}, []byte("private"))
	require.NoError(t, err)
	require.NotEmpty(t, store.KeptTexts())
	require.NotContains(t, strings.Join(store.KeptTexts(), ""), "private")

	answerIn := func(g kept.Group) string {
		answer, err := g.Answer(ctx, entries["call"])
		require.NoError(t, err)
		return answer
	}
	require.Equal(t, "private", answerIn(group))
	require.Empty(t, answerIn(service.Group("bob", "docs")))
	_, _, err = group.Remove(ctx, entries["call"])
	require.NoError(t, err)
	require.Empty(t, answerIn(group))
}

func TestNothingCountsAsDoneWithoutTheStore(t *testing.T) {
	service, store := newService(t)
	group := service.Group("alice", "docs")
	store.Stop()
	_, added, err := group.AddFirst(t.Context(), kept.Entry{Name: "call"})
	require.Error(t, err)
	require.False(t, added)
	_, removed, err := group.Remove(t.Context(), kept.Entry{Name: "call"})
	require.Error(t, err)
	require.False(t, removed)
}
