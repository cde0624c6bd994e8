// Package glob matches names against the patterns of callers' rules and tool filters, in which * is any text and ? any character.
package glob

import (
	"strings"
	"unicode/utf8"
)

// Normalize folds case and trims space. Apply it to a name and to a pattern that forbids the name, since some servers ignore case and surrounding space.
func Normalize(name string) string { return strings.ToLower(strings.ToUpper(strings.TrimSpace(name))) }

// Match reports whether text fits a glob, in time that is at worst the product of their lengths.
func Match(glob, text string) bool {
	// Where to resume if the latest * has to match more text.
	var afterStar, untaken string
	for starred := false; text != ""; {
		_, size := utf8.DecodeRuneInString(text)
		switch {
		case strings.HasPrefix(glob, "*"):
			starred, glob, afterStar, untaken = true, glob[1:], glob[1:], text
		case strings.HasPrefix(glob, "?"):
			glob, text = glob[1:], text[size:]
		case strings.HasPrefix(glob, text[:size]):
			glob, text = glob[size:], text[size:]
		case starred:
			_, size = utf8.DecodeRuneInString(untaken)
			glob, text, untaken = afterStar, untaken[size:], untaken[size:]
		default:
			return false
		}
	}
	return strings.Trim(glob, "*") == ""
}
