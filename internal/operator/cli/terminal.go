package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// sanitize replaces control characters with spaces, so that an upstream's text cannot control the terminal.
func sanitize(text string) string {
	return strings.Map(func(c rune) rune {
		if isControl(c) {
			return ' '
		}
		return c
	}, text)
}

func isControl(c rune) bool {
	return unicode.IsControl(c) || unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// sanitizeLines sanitizes text, but keeps its line breaks.
func sanitizeLines(text string) string {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(text), "\n")
	for i, line := range lines {
		lines[i] = sanitize(line)
	}
	return strings.Join(lines, "\n")
}

// formatJSON indents JSON, and escapes characters that could control a terminal or hide text. The value stays the same.
func formatJSON(raw []byte) string {
	var indented bytes.Buffer
	if json.Indent(&indented, bytes.TrimSpace(raw), "", "  ") != nil {
		return sanitize(string(raw))
	}
	var text strings.Builder
	for _, c := range indented.String() {
		if c == '\n' || !isControl(c) && !unicode.Is(unicode.Cf, c) {
			text.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// severity is how a status is shown: its mark, and its colour in a terminal and in a menu.
type severity struct{ mark, ansi, web string }

var (
	good    = severity{"✓", "32", "#1f9d55"}
	warning = severity{"!", "33", "#c77d00"}
	bad     = severity{"✗", "31", "#e0353f"}
	neutral = severity{"-", "2", "#808a94"}
)

// screen writes lines and tables, in colour if that is wanted.
type screen struct {
	io.Writer
	colour bool
}

func screenOf(out io.Writer) screen {
	return screen{out, os.Getenv("NO_COLOR") == "" && isTerminal(out)}
}

func (s screen) paint(level severity, text string) string {
	if !s.colour || level.ansi == "" {
		return text
	}
	return "\x1b[" + level.ansi + "m" + text + "\x1b[0m"
}

// row is a line of a table. Its cells may hold untrusted text.
type row struct {
	severity severity
	cells    []string
}

func (s screen) table(rows ...row) {
	widths := map[int]int{}
	for _, r := range rows {
		for i, cell := range r.cells[:len(r.cells)-1] {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, r := range rows {
		var line strings.Builder
		if r.severity.mark != "" {
			line.WriteString(s.paint(r.severity, r.severity.mark) + " ")
		}
		for i, cell := range r.cells {
			fmt.Fprintf(&line, "%-*s  ", widths[i], sanitize(cell))
		}
		fmt.Fprintln(s, strings.TrimRight(line.String(), " "))
	}
}

func (s screen) line(level severity, cells ...string) { s.table(row{level, cells}) }

// pick returns ifTrue if the condition holds, and otherwise ifFalse.
func pick[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}
