package statestore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/state"
)

func (f *fixture) spend(rate config.Rate, at time.Duration) (wait time.Duration) {
	b := f.Batch()
	b.Spend("ada", rate, f.at(at), func(w time.Duration, err error) {
		require.NoError(f.t, err)
		wait = w
	})
	b.Send(f.t.Context())
	return wait
}

var credentialContract = map[string]func(*testing.T, *fixture){
	"one holder refreshes a token": func(t *testing.T, f *fixture) {
		claim := func(holder string, at time.Duration) bool {
			_, granted, err := f.ClaimToken(t.Context(), docs, holder, f.at(at), f.at(at+time.Minute))
			require.NoError(t, err)
			return granted
		}
		require.Equal(t, []bool{false, true, true, false, true}, []bool{claim("", 0), claim("a", 0), claim("a", 0), claim("b", time.Second), claim("b", time.Minute)})

		first, err := f.SaveToken(t.Context(), docs, state.TokenChange{At: f.now, Holder: "b", Token: state.Token{Sealed: "1", Serial: 1}})
		require.NoError(t, err)
		require.Equal(t, first, f.status(f.now).Token)
		require.True(t, claim("c", time.Minute))
		current, err := f.SaveToken(t.Context(), docs, state.TokenChange{At: f.now, Token: state.Token{Sealed: "2"}})
		require.ErrorIs(t, err, state.ErrOvertaken)
		require.Equal(t, first, current)
	},
	"a login is claimed once": func(t *testing.T, f *fixture) {
		require.NoError(t, f.BeginLogin(t.Context(), "id", "sealed", f.now, f.at(time.Minute)))
		for _, c := range []struct {
			id   oauth.FlowID
			at   time.Duration
			want string
		}{{"other", 0, ""}, {"id", time.Minute, ""}, {"id", 0, "sealed"}, {"id", 0, ""}} {
			sealed, err := f.ClaimLogin(t.Context(), c.id, f.at(c.at))
			require.NoError(t, err)
			require.Equal(t, c.want, sealed)
		}
		require.NoError(t, f.FinishLogin(t.Context(), "other", oauth.Done, ""))
		require.NoError(t, f.FinishLogin(t.Context(), "id", oauth.Failed, "why"))
		progress, err := f.ReadLogin(t.Context(), "id")
		require.NoError(t, err)
		require.Equal(t, oauth.Progress{Status: oauth.Failed, Message: "why", ExpiresAt: f.at(time.Minute).UTC()}, progress)
	},
	"an allowance refills at a constant rate": func(t *testing.T, f *fixture) {
		daily, quick := config.Rate{Calls: 2, Per: 24 * time.Hour}, config.Rate{Calls: 2, Per: time.Minute}
		require.Equal(t, []time.Duration{0, 0, 12 * time.Hour, time.Hour}, []time.Duration{f.spend(daily, 0), f.spend(daily, 0), f.spend(daily, 0), f.spend(daily, 11*time.Hour)})
		require.Equal(t, 30*time.Second, f.spend(quick, 0), "a raised limit holds at once")
		require.Zero(t, f.spend(quick, 30*time.Second))
	},
}

func TestAllowanceIsSpentOnceIfItsReplyIsLost(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy, url := server.BehindProxy(t)
	f, rate := open(t, server, url), config.Rate{Calls: 3, Per: time.Hour}
	f.spend(rate, 0)
	proxy.LoseReply()
	f.spend(rate, 0)
	require.Zero(t, f.spend(rate, 0))
	require.Positive(t, f.spend(rate, 0))
}
