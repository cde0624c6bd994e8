package fleet

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoneReportIsWrittenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Merger[int]
		var written []int
		began := time.Now()
		for range 2 {
			require.NoError(t, m.Write(func(n *int) { *n++ }, func(n int) error {
				written = append(written, n)
				return nil
			}))
		}
		require.Equal(t, []int{1, 1}, written)
		require.Zero(t, time.Since(began))
	})
}

func TestBurstSharesOneWriteAndItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			m       Merger[int]
			written []int
			reports sync.WaitGroup
		)
		failed := errors.New("the write has failed")
		for range 1000 {
			reports.Go(func() {
				assert.ErrorIs(t, m.Write(func(n *int) { *n++ }, func(n int) error {
					written = append(written, n)
					time.Sleep(20 * time.Millisecond)
					return failed
				}), failed)
			})
			synctest.Wait()
		}
		reports.Wait()
		require.Equal(t, []int{1, 999}, written)
	})
}
