package statestore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/session"
)

// oddName has what a key, a hash tag and a range of names would each misread.
const oddName = session.Caller("https://login.example#{a}*\n(é")

var peopleContract = map[string]func(*testing.T, *fixture){
	"a caller's record changes only from what was seen": func(t *testing.T, f *fixture) {
		data, ref := f.CallerData(), callerdata.Ref{Caller: oddName, Kind: callerdata.Grants, Name: "g"}
		for range 2 { // as if the reply had been lost
			_, err := data.Swap(t.Context(), ref, callerdata.Change{Next: "one"})
			require.NoError(t, err)
		}
		stored, err := data.Swap(t.Context(), ref, callerdata.Change{Seen: "other", Next: "two"})
		require.ErrorIs(t, err, callerdata.ErrOvertaken)
		require.Equal(t, "one", stored)
		all, err := data.All(t.Context(), callerdata.Grants, "nobody", oddName)
		require.NoError(t, err)
		require.Empty(t, all[0])
		require.Equal(t, map[string]string{"g": "one"}, all[1])
	},
	"one holder has the lease on a caller's record": func(t *testing.T, f *fixture) {
		data, ref := f.CallerData(), callerdata.Ref{Caller: oddName, Kind: callerdata.Grants, Name: "g"}
		claim := func(holder string, second time.Duration) bool {
			_, granted, err := data.Claim(t.Context(), ref, holder, f.at(second*time.Second), f.at((second+10)*time.Second))
			require.NoError(t, err)
			return granted
		}
		require.Equal(t, []bool{true, true, false, true}, []bool{claim("a", 0), claim("a", 0), claim("b", 9), claim("b", 11)})
		_, err := data.Swap(t.Context(), ref, callerdata.Change{Next: "one", Holder: "b"})
		require.NoError(t, err)
		require.True(t, claim("c", 12))
	},
	"callers are listed in pages, and erased": func(t *testing.T, f *fixture) {
		data := f.CallerData()
		require.NoError(t, data.Enlist(t.Context(), callerdata.Listed{Name: oddName, Email: "a@example.com"}))
		for _, name := range []session.Caller{"zed", oddName, "bot"} {
			_, err := data.Swap(t.Context(), callerdata.Ref{Caller: name, Kind: callerdata.Credentials, Name: "docs:1"}, callerdata.Change{Next: "x"})
			require.NoError(t, err)
		}
		page, err := data.Page(t.Context(), "bot", 1)
		require.NoError(t, err)
		require.Equal(t, []callerdata.Listed{{Name: oddName, Email: "a@example.com"}}, page)
		for _, want := range []bool{true, false} {
			listed, err := data.Erase(t.Context(), oddName)
			require.NoError(t, err)
			require.Equal(t, want, listed)
		}
		page, err = data.Page(t.Context(), "", 9)
		require.NoError(t, err)
		require.Equal(t, []callerdata.Listed{{Name: "bot"}, {Name: "zed"}}, page)
		require.Empty(t, f.server.Keys(t, f.keys.caller(oddName)+"*"))
	},
	"revocations have rising times, and old ones are dropped": func(t *testing.T, f *fixture) {
		revoke := func(subject revocation.Subject, at time.Duration) time.Time {
			stored, err := f.Revocations().Revoke(t.Context(), subject, f.at(at))
			require.NoError(t, err)
			return stored
		}
		read := func(after time.Time) (entries revocation.Entries) {
			batch := f.Batch()
			batch.ReadRevocations(after, func(e revocation.Entries, err error) {
				require.NoError(t, err)
				entries = e
			})
			batch.Send(t.Context())
			return entries
		}
		first, behind := revoke("a", 0), revoke("b", -time.Minute)
		require.True(t, behind.After(first), "an instance that has read up to a must still get b")
		require.Equal(t, revocation.Entries{"b": behind}, read(first))
		last := revoke("c", revocation.Retention+time.Second)
		require.Equal(t, revocation.Entries{"c": last}, read(time.Time{}))
	},
}
