package config

import (
	"fmt"
	"strings"
)

// unknownMessage returns the message for an unknown key or value. It suggests the nearest
// valid spelling if one is close, and otherwise lists them all.
func unknownMessage[T ~string](what, got string, valid []T) string {
	if best, edits := nearest(got, valid); edits <= max(2, len(best)/3) {
		return fmt.Sprintf("unknown %s %q; did you mean %q?", what, got, best)
	}
	names := make([]string, len(valid))
	for i, v := range valid {
		names[i] = string(v)
	}
	return fmt.Sprintf("unknown %s %q; the choices are %s", what, got, strings.Join(names, ", "))
}

// nearest returns the candidate that is the fewest edits away, letter case aside.
func nearest[T ~string](got string, candidates []T) (best T, edits int) {
	const longest = 64 // no valid spelling comes close
	got = strings.ToLower(got[:min(len(got), longest)])
	for i, candidate := range candidates {
		if d := distance(got, strings.ToLower(string(candidate))); i == 0 || d < edits {
			best, edits = candidate, d
		}
	}
	return best, edits
}

// distance is the Levenshtein distance over bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
