// Package testkit holds what tests of every kind need: waiting, a clock, a log
// and child processes.
package testkit

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that should come at once. It
// only tells slow from never, so no test depends on the machine's speed.
const Patience = 30 * time.Second

// Until waits for a condition, and fails the test if it does not come true.
func Until(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive waits for a value, and fails the test if none comes.
func Receive[T any](tb testing.TB, from <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		tb.Fatal("gave up waiting on a channel")
	}
	return value
}

// Go runs f in the background, and returns where its result will be.
func Go[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() {
		defer close(result)
		result <- f()
	}()
	return result
}

// Together runs f n times at once, and returns the results.
func Together[T any](n int, f func() T) []T {
	results := make([]T, n)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = f() })
	}
	wg.Wait()
	return results
}

// Skip skips a test that this machine lacks something for.
func Skip(tb testing.TB, why string) {
	tb.Helper()
	Lacking(tb, tb.Name()+": "+why)
	tb.Skip(why)
}

// Lacking notes something that cannot be tested here in the file that
// TEST_SKIP_LOG names. With TEST_NO_SKIP set, it fails the test instead.
func Lacking(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("TEST_NO_SKIP") != "" {
		tb.Fatalf("nothing may be skipped: %s", what)
	}
	if path := os.Getenv("TEST_SKIP_LOG"); path != "" {
		file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		require.NoError(tb, err)
		defer file.Close()
		_, err = fmt.Fprintln(file, what)
		require.NoError(tb, err)
	}
}

// Clock is a time that moves only when a test says so, and by a tick with each
// reading, so that no two events share a moment.
type Clock struct{ micros atomic.Int64 }

// NewClock returns a clock that starts at the present.
func NewClock() *Clock {
	c := new(Clock)
	c.micros.Store(time.Now().UnixMicro())
	return c
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.UnixMicro(c.micros.Add(1)) }

// Advance moves the clock on.
func (c *Clock) Advance(d time.Duration) { c.micros.Add(d.Microseconds()) }

// Output collects text, which is shown if the test fails.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

// NewOutput returns an empty collector.
func NewOutput(tb testing.TB, title string) *Output {
	tb.Helper()
	o := new(Output)
	tb.Cleanup(func() {
		if text := o.String(); tb.Failed() && text != "" {
			tb.Logf("%s:\n%s", title, text[max(0, len(text)-8000):])
		}
	})
	return o
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Logger returns a logger that writes everything to the collector.
func (o *Output) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(o, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
