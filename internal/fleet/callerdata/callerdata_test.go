package callerdata_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/testing/peopletest"
)

func refOf(i int) callerdata.Ref {
	return callerdata.Ref{Caller: session.Caller(fmt.Sprint("caller-", i)), Kind: callerdata.Credentials, Name: "docs:1"}
}

func TestEachVisitsEveryRecordOnceAcrossPages(t *testing.T) {
	store, want, got := peopletest.New(t).Store.CallerData(), []callerdata.Ref{}, []callerdata.Ref{}
	for i := range 250 {
		_, err := store.Swap(t.Context(), refOf(i), callerdata.Change{Next: "x"})
		require.NoError(t, err)
		want = append(want, refOf(i))
	}
	require.NoError(t, callerdata.Each(t.Context(), store, callerdata.Credentials, func(ref callerdata.Ref, _ string) error {
		got = append(got, ref)
		return nil
	}))
	require.ElementsMatch(t, want, got)
}

func TestRewriteFollowsAChangeButNotARemoval(t *testing.T) {
	store := peopletest.New(t).Store.CallerData()
	_, err := store.Swap(t.Context(), refOf(0), callerdata.Change{Next: "newer"})
	require.NoError(t, err)
	exclaim := func(text string) (string, error) { return text + "!", nil }
	for i, want := range []map[string]string{{"docs:1": "newer!"}, nil} {
		changed, err := callerdata.Rewrite(t.Context(), store, refOf(i), "older", exclaim)
		require.NoError(t, err)
		all, err := store.All(t.Context(), callerdata.Credentials, refOf(i).Caller)
		require.NoError(t, err)
		require.Equal(t, want != nil, changed)
		require.Equal(t, want["docs:1"], all[0]["docs:1"])
	}
}
