package app

import (
	"bufio"
	"log/slog"
	"os"
	"sync"
	"time"
)

// NewLogger returns a logger for standard error: lines for a person if that is a terminal, and JSON for a collector if not.
func NewLogger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return slog.New(slog.NewTextHandler(standardError, options))
	}
	return slog.New(slog.NewJSONHandler(standardError, options))
}

// logDelay is the longest that a line is buffered, and so the most of the log that a crash can lose.
const logDelay = 10 * time.Millisecond

// logWriter writes each line at once, unless buffering is on. One write for each call would slow a busy instance.
type logWriter struct {
	mu        sync.Mutex
	lines     *bufio.Writer
	buffering bool
}

var standardError = &logWriter{lines: bufio.NewWriterSize(os.Stderr, 64<<10)}

func (w *logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(line) > w.lines.Available() {
		w.flush() // so that no line is split
	}
	first := w.lines.Buffered() == 0
	n, err := w.lines.Write(line)
	if !w.buffering || err != nil {
		w.flush()
	} else if first {
		time.AfterFunc(logDelay, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.flush()
		})
	}
	return n, err
}

// flush drops what cannot be written, so that a disk that was full does not end the log.
func (w *logWriter) flush() {
	if w.lines.Flush() != nil {
		w.lines.Reset(os.Stderr)
	}
}

func (w *logWriter) setBuffering(on bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffering = on
	w.flush()
}
