package bridge

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/breakwater/internal/config"
)

const (
	// burstGap is the silence that separates a server's last words from what it wrote before.
	burstGap = 250 * time.Millisecond
	// maxLine is the longest line of standard error that is read. A longer one is dropped, since cutting it could cut a secret.
	maxLine = 64 << 10
	// shownWords is how many bytes are shown of the start of the last words, and again of their end.
	shownWords = 400
)

// stderrLog logs a child's standard error without its secrets, and keeps the last words for error messages.
// It works on whole lines, because a secret can be split between two writes.
type stderrLog struct {
	secrets []string
	log     *slog.Logger

	mu sync.Mutex
	// line is the line that is still being written.
	line    []byte
	tooLong bool
	// burst holds the latest lines. A stack trace has the cause at its start or at its end, so its middle is left out.
	burst   string
	wroteAt time.Time
}

// stderrSecrets is stricter than Bridged.Secrets: it includes the value of every variable.
func stderrSecrets(server config.Bridged) []string {
	secrets, hidden := server.Secrets(), slices.Clone(server.Env)
	for i, shown := range config.RedactCommand(server.Command) {
		if arg := server.Command[i]; shown != arg {
			secrets, hidden = append(secrets, arg), append(hidden, arg)
		}
	}
	for _, pair := range hidden {
		_, value, _ := strings.Cut(pair, "=")
		secrets = append(append(secrets, value), strings.Split(value, "\n")...) // the output is read line by line
	}
	return secrets
}

func (l *stderrLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for piece := range bytes.Lines(p) {
		l.tooLong = l.tooLong || len(l.line)+len(piece) > maxLine
		if !l.tooLong {
			l.line = append(l.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			l.endLine()
		}
	}
	return len(p), nil
}

func (l *stderrLog) endLine() {
	text, dropped := config.Hide(string(l.line), l.secrets...), l.tooLong
	l.line, l.tooLong = l.line[:0], false
	text = strings.Join(strings.Fields(terminalCodes.ReplaceAllString(text, "")), " ")
	if text == "" || dropped {
		return
	}
	l.log.Debug("the server wrote to standard error", "text", fmt.Sprintf("%.1000s", text))
	if time.Since(l.wroteAt) < burstGap {
		text = l.burst + " " + text
	}
	if len(text) > 2*shownWords {
		text = strings.ToValidUTF8(text[:shownWords]+" … "+text[len(text)-shownWords:], "")
	}
	l.burst, l.wroteAt = text, time.Now()
}

// lastWords returns the last lines as one, without secrets.
func (l *stderrLog) lastWords() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLine()
	return l.burst
}
