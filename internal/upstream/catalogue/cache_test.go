package catalogue

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
)

var errUnavailable = errors.New("the store is unavailable")

// fakeStore counts the loads of one catalogue and one approval.
type fakeStore struct {
	catalogue *Catalogue
	approval  Approval
	err       error
	loads     atomic.Int64
	// release, if set, delays the answer of LoadCatalogue until it is closed.
	release chan struct{}
}

func (s *fakeStore) LoadCatalogue(ctx context.Context, _ breaker.Key) (*Catalogue, error) {
	stored := s.catalogue
	s.loads.Add(1)
	if s.release != nil {
		<-s.release
	}
	if err := errors.Join(s.err, ctx.Err()); err != nil {
		return nil, err
	}
	return stored, nil
}

func (s *fakeStore) LoadApproval(context.Context, breaker.Key) (Approval, error) {
	s.loads.Add(1)
	return s.approval, s.err
}

func TestCacheLoadsOnlyWhenTheRevisionChanges(t *testing.T) {
	first, second, third := withTools(`{"name":"1"}`), withTools(`{"name":"2"}`), withTools(`{"name":"3"}`)
	store := new(fakeStore)
	cache := NewCache("docs", store)
	for _, step := range []struct {
		name         string
		stored, want *Catalogue
		revision     string
		err          error
		loads        int64
	}{
		{name: "never listed", want: new(Catalogue)},
		{name: "an outage with nothing cached", revision: first.Revision, err: errUnavailable, loads: 1},
		{name: "the first load", revision: first.Revision, stored: first, want: first, loads: 1},
		{name: "the same revision", revision: first.Revision, stored: second, want: first},
		{name: "an outage", revision: second.Revision, err: errUnavailable, want: first, loads: 1},
		{name: "the store has a newer revision", revision: second.Revision, stored: third, want: third, loads: 1},
		{name: "the newer revision is cached", revision: third.Revision, want: third},
	} {
		store.catalogue, store.err = step.stored, step.err
		got, err := cache.Get(t.Context(), step.revision)
		require.ErrorIs(t, err, step.err, step.name)
		require.Equal(t, step.want, got, step.name)
		require.Equal(t, step.loads, store.loads.Swap(0), step.name)
	}
}

func TestConcurrentRequestsShareOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := withTools(`{"name":"1"}`), withTools(`{"name":"2"}`)
		store := &fakeStore{catalogue: first, release: make(chan struct{})}
		cache := NewCache("docs", store)
		get := func(ctx context.Context, want *Catalogue) {
			go func() {
				got, err := cache.Get(ctx, want.Revision)
				assert.NoError(t, err)
				assert.Same(t, want, got)
			}()
			synctest.Wait()
		}
		ctx, cancel := context.WithCancel(t.Context())
		get(ctx, first)
		for range 10 {
			get(t.Context(), first)
		}
		cancel() // the request that began the load does not fail the others
		assert.EqualValues(t, 1, store.loads.Load())

		store.catalogue = second
		get(t.Context(), second)
		assert.EqualValues(t, 2, store.loads.Load(), "a request for a newer revision does not join the older load")
		close(store.release)
		synctest.Wait()
	})
}

func TestCacheAppliesEachApprovalToEachCatalogue(t *testing.T) {
	const a, b, c = `{"name":"a"}`, `{"name":"b"}`, `{"name":"c"}`
	onlyA, onlyB := withTools(a).Approval(), withTools(b).Approval()
	store := new(fakeStore)
	cache := NewCache("docs", store)
	for _, step := range []struct {
		name     string
		listed   *Catalogue
		approval Approval
		err      error
		want     string
		loads    int64
	}{
		{name: "no approval", listed: withTools(a), want: "[]"},
		{name: "all is approved", listed: withTools(a), approval: onlyA, want: array(a)},
		{name: "a new tool", listed: withTools(a, b), approval: onlyA, want: array(a), loads: 1},
		{name: "the same revision", listed: withTools(a, b), approval: onlyA, want: array(a)},
		{name: "an outage", listed: withTools(a, b), approval: onlyB, err: errUnavailable, loads: 1},
		{name: "another approval", listed: withTools(a, b), approval: onlyB, want: array(b), loads: 1},
		{name: "another catalogue", listed: withTools(a, c), approval: onlyB, want: "[]", loads: 1},
	} {
		store.approval, store.err = step.approval, step.err
		got, err := cache.Pinned(t.Context(), step.listed, step.approval.Digest)
		require.ErrorIs(t, err, step.err, step.name)
		require.Equal(t, step.loads, store.loads.Swap(0), step.name)
		if step.err != nil {
			require.Nil(t, got, "no tool is listed without its approval")
			continue
		}
		require.Equal(t, step.want, got.Lists[Tools], step.name)
	}
}
