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

// plain keeps an upstream's text from steering the terminal.
func plain(text string) string {
	return strings.Map(func(c rune) rune {
		if steers(c) {
			return ' '
		}
		return c
	}, text)
}

func steers(c rune) bool {
	return unicode.IsControl(c) || unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// plainLines is plain for text that may have several lines.
func plainLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = plain(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

// readable indents JSON, and spells out whatever could steer a terminal or hide text from its reader. The value stays the same.
func readable(raw []byte) string {
	var indented bytes.Buffer
	if json.Indent(&indented, bytes.TrimSpace(raw), "", "  ") != nil {
		return plain(string(raw))
	}
	var text strings.Builder
	for _, c := range indented.String() {
		if c == '\n' || !steers(c) && !unicode.Is(unicode.Cf, c) {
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

// tone is how something is, as a mark and as a colour in a terminal and in a menu.
type tone struct{ mark, ansi, web string }

var (
	good    = tone{"✓", "32", "#1f9d55"}
	warning = tone{"!", "33", "#c77d00"}
	bad     = tone{"✗", "31", "#e0353f"}
	aside   = tone{"-", "2", "#808a94"}
)

// screen writes lines and tables, in colour if that is wanted.
type screen struct {
	io.Writer
	colour bool
}

func screenOf(out io.Writer) screen {
	return screen{out, os.Getenv("NO_COLOR") == "" && isTerminal(out)}
}

func (s screen) paint(t tone, text string) string {
	if !s.colour || t.ansi == "" {
		return text
	}
	return "\x1b[" + t.ansi + "m" + text + "\x1b[0m"
}

// row is a line of a table. Its cells may be anyone's text.
type row struct {
	tone  tone
	cells []string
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
		if r.tone.mark != "" {
			line.WriteString(s.paint(r.tone, r.tone.mark) + " ")
		}
		for i, cell := range r.cells {
			fmt.Fprintf(&line, "%-*s  ", widths[i], plain(cell))
		}
		fmt.Fprintln(s, strings.TrimRight(line.String(), " "))
	}
}

func (s screen) line(t tone, cells ...string) { s.table(row{t, cells}) }
