package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A mistake in an upstream's entry affects only that upstream, unless it is fatal. Any other rejects the whole file.
type mistake struct {
	line    int
	message string
	fatal   bool
}

// findings collects what is wrong with a document.
type findings struct {
	mistakes []mistake
	// ignored holds the first line of each key that is unknown, and literal the lines that seem to refer to a variable and do not.
	ignored map[string]int
	literal map[int]bool
	// warnings are about anything else.
	warnings []string
}

// fail records a mistake. It skips duplicates, since a mistake in the defaults is found again for each upstream.
func (f *findings) fail(line int, format string, args ...any) {
	f.record(mistake{line: line, message: fmt.Sprintf(format, args...)})
}

// failFile records a mistake that rejects the whole file, wherever it is.
func (f *findings) failFile(line int, message string) {
	f.record(mistake{line, message, true})
}

func (f *findings) record(m mistake) {
	if !slices.Contains(f.mistakes, m) {
		f.mistakes = append(f.mistakes, m)
	}
}

// takeSince removes and returns the mistakes after the first n, unless one of them is fatal.
func (f *findings) takeSince(n int) []mistake {
	taken := slices.Clone(f.mistakes[n:])
	if slices.ContainsFunc(taken, func(m mistake) bool { return m.fatal }) {
		return nil
	}
	f.mistakes = f.mistakes[:n]
	return taken
}

func (f *findings) warn(line int, message string) {
	f.warnings = append(f.warnings, fmt.Sprintf("line %d: %s", line, message))
}

func (f *findings) ignore(key string, line int) {
	if f.ignored == nil {
		f.ignored = map[string]int{}
	}
	f.ignored[key] = cmp.Or(f.ignored[key], line)
}

func (f *findings) keepLiteral(line int) {
	if f.literal == nil {
		f.literal = map[int]bool{}
	}
	f.literal[line] = true
}

// allWarnings has one warning for each kind, however many keys or lines it is about.
func (f *findings) allWarnings() []string {
	var warnings, keys, lines []string
	byLine := func(a, b string) int { return cmp.Or(f.ignored[a]-f.ignored[b], cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(f.ignored), byLine) {
		keys = append(keys, fmt.Sprintf("%.64q (line %d)", key, f.ignored[key]))
	}
	if keys != nil {
		warnings = append(warnings, "unknown keys are ignored: "+someOf(keys))
	}
	for _, line := range slices.Sorted(maps.Keys(f.literal)) {
		lines = append(lines, fmt.Sprint("line ", line))
	}
	if lines != nil { // the name is not quoted, since it may be a part of a password
		warnings = append(warnings, someOf(lines)+": a $NAME or {{NAME}} is used as it is written; for a variable, set it and write ${NAME}")
	}
	return append(warnings, f.warnings...)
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
