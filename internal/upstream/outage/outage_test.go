package outage_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/outage"
)

const hold = 30 * time.Second

// watchOf returns an instance's view of the upstream "docs", and how to probe it.
func watchOf(in *layertest.Instance) (*outage.Watch, outage.Probe) {
	u := in.Upstream("docs")
	return u.Pool.Endpoints()[0].Outage, u.Probe(u.Pool.Endpoints()[0])
}

func TestOutageKeepsItsDeadlineAndThenOpensTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := layertest.New(t, "docs")
		watch, _ := watchOf(in)
		other, _ := watchOf(in.Another())
		policy, began := in.Upstream("docs").Policy(), time.Now()
		watch.Gone(t.Context(), began, hold)

		layertest.Advance(hold - time.Second)
		other.Gone(t.Context(), time.Now(), hold)
		other.GiveUp(t.Context(), policy)
		require.Equal(t, outage.Outage{Since: began, HoldUntil: began.Add(hold)}, other.Current())
		require.Equal(t, breaker.Closed, in.Status("docs").Circuit.State)

		layertest.Advance(time.Second)
		other.Gone(t.Context(), time.Now(), hold)
		require.False(t, other.Holding(), "nothing waits again until the upstream has been back")
		other.GiveUp(t.Context(), policy)
		require.Equal(t, breaker.Open, in.Status("docs").Circuit.State)
	})
}

func TestAnsweredProbeEndsTheOutage(t *testing.T) {
	for name, storeIsDown := range map[string]bool{"with the store": false, "without the store": true} {
		layertest.Run(t, name, func(t *testing.T) {
			in := layertest.New(t, "docs")
			watch, probe := watchOf(in)
			if storeIsDown {
				in.Store.Stop()
			}
			require.False(t, watch.ProbeIsDue(), "there is no outage")
			in.Server("docs").Stop()
			began := time.Now()
			watch.Gone(t.Context(), began, hold)
			require.True(t, watch.ProbeIsDue())
			layertest.Advance(time.Second)
			require.False(t, watch.ProbeIsDue(), "one probe at a time")
			watch.Look(t.Context(), probe)
			require.True(t, watch.Holding())

			in.Server("docs").Start()
			require.True(t, watch.ProbeIsDue())
			watch.Look(t.Context(), probe)
			require.Zero(t, watch.Current())

			watch.Gone(t.Context(), began, hold)
			require.False(t, watch.Holding(), "a request from before the return begins no outage")
			layertest.Advance(time.Second)
			watch.Gone(t.Context(), time.Now(), hold)
			require.True(t, watch.Holding())
		})
	}
}

func TestOnlyABalancersStatusConfirmsThatTheServerHasGone(t *testing.T) {
	for status, gone := range map[int]bool{
		http.StatusBadGateway: true, http.StatusServiceUnavailable: true, http.StatusGatewayTimeout: true,
		http.StatusInternalServerError: false, http.StatusUnauthorized: false, http.StatusNotFound: false,
	} {
		layertest.Run(t, http.StatusText(status), func(t *testing.T) {
			in := layertest.New(t, "docs")
			in.Server("docs").Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				w.WriteHeader(status)
				return true
			})
			watch, probe := watchOf(in)
			require.Equal(t, gone, watch.Confirm(t.Context(), probe, upstream.Session{}))
		})
	}
}
