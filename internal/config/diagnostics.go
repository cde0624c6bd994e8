package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// mistake is an error in a document. A mistake in an upstream's entry affects only that upstream,
// unless it is fatal. Any other mistake rejects the whole file.
type mistake struct {
	line    int
	message string
	fatal   bool
}

// diagnostics collects what is wrong with a document.
type diagnostics struct {
	mistakes []mistake
	// ignored maps each unknown key to the line where it first appears.
	ignored map[string]int
	// literal holds the lines with text that looks like a variable, but is used as it is written.
	literal map[int]bool
	// warnings holds all other warnings.
	warnings []string
}

// fail records a mistake. It skips duplicates, since a mistake in the defaults is found again for each upstream.
func (d *diagnostics) fail(line int, format string, args ...any) {
	d.record(mistake{line: line, message: fmt.Sprintf(format, args...)})
}

// failFile records a mistake that rejects the whole file, wherever it is.
func (d *diagnostics) failFile(line int, message string) {
	d.record(mistake{line, message, true})
}

func (d *diagnostics) record(m mistake) {
	if !slices.Contains(d.mistakes, m) {
		d.mistakes = append(d.mistakes, m)
	}
}

// takeSince removes and returns the mistakes after the first n, unless one of them is fatal.
func (d *diagnostics) takeSince(n int) []mistake {
	taken := slices.Clone(d.mistakes[n:])
	if slices.ContainsFunc(taken, func(m mistake) bool { return m.fatal }) {
		return nil
	}
	d.mistakes = d.mistakes[:n]
	return taken
}

func (d *diagnostics) warn(line int, message string) {
	d.warnings = append(d.warnings, fmt.Sprintf("line %d: %s", line, message))
}

func (d *diagnostics) ignore(key string, line int) {
	if d.ignored == nil {
		d.ignored = map[string]int{}
	}
	d.ignored[key] = cmp.Or(d.ignored[key], line)
}

func (d *diagnostics) keepLiteral(line int) {
	if d.literal == nil {
		d.literal = map[int]bool{}
	}
	d.literal[line] = true
}

// allWarnings has one warning for each kind, however many keys or lines it is about.
func (d *diagnostics) allWarnings() []string {
	var warnings, keys, lines []string
	byLine := func(a, b string) int { return cmp.Or(d.ignored[a]-d.ignored[b], cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(d.ignored), byLine) {
		keys = append(keys, fmt.Sprintf("%.64q (line %d)", key, d.ignored[key]))
	}
	if keys != nil {
		warnings = append(warnings, "unknown keys are ignored: "+someOf(keys))
	}
	for _, line := range slices.Sorted(maps.Keys(d.literal)) {
		lines = append(lines, fmt.Sprint("line ", line))
	}
	if lines != nil { // the name is not quoted, since it may be a part of a password
		warnings = append(warnings, someOf(lines)+": a $NAME or {{NAME}} is used as it is written; for a variable, set it and write ${NAME}")
	}
	return append(warnings, d.warnings...)
}

func someOf(items []string) string {
	const most = 20
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// describe returns each mistake as FILE:LINE: MESSAGE, in the order of the file.
func describe(file string, mistakes []mistake) (lines []string) {
	for _, m := range slices.SortedStableFunc(slices.Values(mistakes), func(a, b mistake) int { return a.line - b.line }) {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", file, m.line, m.message))
	}
	return lines
}
