package revocation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/testing/peopletest"
)

func TestRevocationHoldsAtOnceHereAndAfterTheCacheElsewhere(t *testing.T) {
	in := peopletest.New(t)
	here, there := in.Callers.Revocations, in.Another(t).Callers.Revocations
	near, far := here.Watch("g", "ada", in.Clock.Now()), there.Watch("g", "ada", in.Clock.Now())
	far.Sync(t.Context())
	require.NoError(t, here.Revoke(t.Context(), revocation.Grant("g")))
	far.Sync(t.Context())
	require.Equal(t, []bool{true, false}, []bool{near.Revoked(), far.Revoked()})
	in.Clock.Advance(fleet.CacheTTL)
	far.Sync(t.Context())
	require.True(t, far.Revoked())
	require.False(t, there.Watch("other", "ada", in.Clock.Now()).Revoked())
}

func TestRevokingACallerEndsOnlyEarlierSignIns(t *testing.T) {
	in := peopletest.New(t)
	list := in.Callers.Revocations
	earlier := list.Watch("g1", "ada", in.Clock.Now())
	require.NoError(t, list.Revoke(t.Context(), revocation.Caller("ada")))
	require.True(t, earlier.Revoked())
	require.False(t, list.Watch("g2", "ada", in.Clock.Now()).Revoked())

	in.Clock.Advance(revocation.Retention + time.Second)
	require.NoError(t, list.Revoke(t.Context(), revocation.Caller("bob")))
	require.False(t, earlier.Revoked(), "the list stays small")
}
