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

// fold returns a key without what differs between naming styles: letter case, hyphens and underscores.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// nearMiss returns the key that got is probably a typo of. The shorter a key is, the closer got
// has to be, since other programs have many short keys that are two edits from one of the gateway's.
func nearMiss(got string, keys []string) (meant string, ok bool) {
	const longest = 64 // no valid spelling comes close
	got, fewest := fold(got[:min(len(got), longest)]), longest
	for _, key := range keys {
		folded, allowed := fold(key), 2
		switch {
		case len(folded) < 3:
			allowed = 0
		case len(folded) < 9:
			allowed = 1
		}
		if max(len(got)-len(folded), len(folded)-len(got)) > allowed {
			continue
		}
		if edits := distance(got, folded); edits <= allowed && edits < fewest {
			meant, fewest = key, edits
		}
	}
	return meant, meant != ""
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

// distance returns the edit distance: how many bytes must be added, removed, replaced or swapped with a neighbour to turn a into b.
func distance(a, b string) int {
	beforeLast, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			replace := last[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, last[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], beforeLast[j-1]+1)
			}
		}
		beforeLast, last, row = last, row, beforeLast
	}
	return last[len(b)]
}
