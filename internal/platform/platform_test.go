package platform

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestDrainEndsStreamsThatBeginBeforeOrAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		drain := NewDrain()
		before, cancel := drain.Until(t.Context())
		defer cancel(nil)
		require.False(t, drain.Announced())
		drain.Announce()
		synctest.Wait()
		require.True(t, drain.Announced())
		require.NoError(t, before.Err())

		drain.Begin()
		after, cancel := drain.Until(t.Context())
		defer cancel(nil)
		synctest.Wait()
		require.Equal(t, ErrShutdown, context.Cause(before))
		require.Equal(t, ErrShutdown, context.Cause(after))
	})
}

func TestStreamThatEndsByItselfKeepsItsCause(t *testing.T) {
	drain, own := NewDrain(), errors.New("its own cause")
	ctx, cancel := drain.Until(t.Context())
	cancel(own)
	other, stop := drain.Until(t.Context())
	defer stop(nil)
	require.NoError(t, other.Err(), "one stream's end is not the drain")
	drain.Begin()
	require.Equal(t, own, context.Cause(ctx))
}

func TestCutoffIsFoundInAChainOfErrors(t *testing.T) {
	require.Same(t, ErrShutdown, AsCutoff(fmt.Errorf("wrapped: %w", ErrShutdown)))
	require.Nil(t, AsCutoff(context.Canceled))
}

func TestRequestIsOnAServerUnlessItsContextSaysOtherwise(t *testing.T) {
	require.Zero(t, Of(t.Context()))
	require.Equal(t, Platform{Function: true}, Of(With(t.Context(), Platform{Function: true})))
}
