package app

import (
	"bufio"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// writes records each write as one entry.
type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestLogLinesShareAWriteButAreNeverSplitOrKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got writes
		w := &logWriter{lines: bufio.NewWriterSize(&got, 16)}
		log := func(lines ...string) {
			for _, line := range lines {
				_, err := w.Write([]byte(line))
				require.NoError(t, err)
			}
		}
		written := func() writes {
			w.mu.Lock()
			defer w.mu.Unlock()
			return got
		}
		log("start\n")
		w.setBuffering(true)
		log("first\n", "second\n", "third\n")
		require.Equal(t, writes{"start\n", "first\nsecond\n"}, written())
		time.Sleep(logDelay)
		synctest.Wait()
		require.Equal(t, writes{"third\n"}, written()[2:])

		log("last\n")
		w.setBuffering(false)
		require.Equal(t, writes{"last\n"}, written()[3:])
	})
}
