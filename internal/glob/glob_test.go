package glob

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzMatch(f *testing.F) {
	for _, sample := range [][2]string{{"a*b*c", "a/bxbc"}, {"*", ""}, {"?é*", "ééé"}, {"*ab", "aab"}, {"a?", "a"}, {"*a*a*a*b", strings.Repeat("a", 1000)}} {
		f.Add(sample[0], sample[1])
	}
	f.Fuzz(func(t *testing.T, glob, text string) {
		pattern, err := regexp.Compile(`(?s)^` + strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob)) + `$`)
		if err == nil && utf8.ValidString(text) {
			require.Equal(t, pattern.MatchString(text), Match(glob, text))
		}
	})
}
