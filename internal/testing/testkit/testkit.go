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

// WaitLimit is how long a test waits for something that should happen at once. It is long
// enough that a slow machine meets it, and only something that never happens exceeds it.
const WaitLimit = 30 * time.Second

// Until waits for a condition, and fails the test if it does not come true.
func Until(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(WaitLimit); !holds(); time.Sleep(5 * time.Millisecond) {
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
	case <-time.After(WaitLimit):
		tb.Fatal("gave up waiting on a channel")
	}
	return value
}

// Go runs f in a goroutine, and returns a channel that gets its result.
func Go[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() {
		defer close(result)
		result <- f()
	}()
	return result
}

// Concurrently runs f in n goroutines at once, and returns the results.
func Concurrently[T any](n int, f func() T) []T {
	results := make([]T, n)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = f() })
	}
	wg.Wait()
	return results
}

// Skip skips a test because this machine lacks something, and records it as untested.
func Skip(tb testing.TB, why string) {
	tb.Helper()
	ReportUntested(tb, tb.Name()+": "+why)
	tb.Skip(why)
}

// ReportUntested records what cannot be tested on this machine, in the file that
// TEST_SKIP_LOG names. If TEST_NO_SKIP is set, it fails the test instead.
func ReportUntested(tb testing.TB, what string) {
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

// Clock is a fake clock that the test advances. Each reading also advances it
// by a microsecond, so that no two events have the same time.
type Clock struct{ micros atomic.Int64 }

// NewClock returns a clock that starts at the present.
func NewClock() *Clock {
	c := new(Clock)
	c.micros.Store(time.Now().UnixMicro())
	return c
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return time.UnixMicro(c.micros.Add(1)) }

// Advance moves the clock by d.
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
