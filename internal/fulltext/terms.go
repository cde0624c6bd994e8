package fulltext

import (
	"slices"
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

// maxWordLength leaves out digests and encoded data, which nobody searches for.
const maxWordLength = 40

// unspaced are the scripts that are written without spaces, or that join endings to words.
var unspaced = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar}

// keptStopWords are the English stop words that tell tools apart, as in turn_on and turn_off.
var keptStopWords = []string{"on", "off", "up", "down", "out", "all", "before", "after"}

type class uint8

const (
	separator class = iota
	lower
	upper
	digit
	unspacedLetter
)

func classOf(c rune) class {
	switch {
	case c > unicode.MaxLatin1 && (unicode.In(c, unspaced...) || c == 'ー'):
		return unspacedLetter
	case unicode.IsUpper(c):
		return upper
	case unicode.IsLetter(c), unicode.IsMark(c):
		return lower
	case unicode.IsDigit(c):
		return digit
	default:
		return separator
	}
}

// analyzer turns text into terms. It remembers stems, which are slow to compute.
type analyzer struct{ stems map[string]string }

func newAnalyzer() analyzer { return analyzer{map[string]string{}} }

// terms calls add with each term of a text.
func (a analyzer) terms(text string, add func(string)) {
	for run := range strings.FieldsFuncSeq(withoutAccents(text), func(c rune) bool { return classOf(c) == separator }) {
		for letters := []rune(run); len(letters) > 0; {
			isUnspaced := classOf(letters[0]) == unspacedLetter
			end := slices.IndexFunc(letters, func(c rune) bool { return (classOf(c) == unspacedLetter) != isUnspaced })
			if end < 0 {
				end = len(letters)
			}
			if isUnspaced {
				addPairs(letters[:end], add)
			} else {
				a.addWords(letters[:end], add)
			}
			letters = letters[end:]
		}
	}
}

// withoutAccents also makes full-width letters and ligatures plain. The marks of other scripts than Latin, Greek and Cyrillic stay.
func withoutAccents(text string) string {
	return norm.NFC.String(strings.Map(func(c rune) rune {
		if '\u0300' <= c && c <= '\u036f' {
			return -1
		}
		return c
	}, norm.NFKD.String(text)))
}

// addPairs adds the bigrams of text without spaces, which needs no dictionary. A Chinese character is also added alone, since it can be a word.
func addPairs(letters []rune, add func(string)) {
	for i, c := range letters {
		if len(letters) == 1 || unicode.Is(unicode.Han, c) {
			add(string(c))
		}
		if i > 0 {
			add(string(letters[i-1 : i+1]))
		}
	}
}

// addWords splits an identifier such as getHTTPStatus. It also adds the whole, since people write GitHub as github.
func (a analyzer) addWords(letters []rune, add func(string)) {
	start := 0
	for i := 1; i < len(letters); i++ {
		if beginsWord(letters, i) {
			a.addWord(letters[start:i], add)
			start = i
		}
	}
	if start > 0 {
		a.addWord(letters[start:], add)
	}
	a.addWord(letters, add)
}

func beginsWord(letters []rune, i int) bool {
	before, here := classOf(letters[i-1]), classOf(letters[i])
	isPlural := i+2 == len(letters) && letters[i+1] == 's' // as in URLs
	endsAcronym := before == upper && i+1 < len(letters) && classOf(letters[i+1]) == lower && !isPlural
	beginsCapitalized := here == upper && (before == lower || endsAcronym)
	bordersNumber := (here == digit) != (before == digit)
	return beginsCapitalized || bordersNumber
}

func (a analyzer) addWord(letters []rune, add func(string)) {
	word := strings.ToLower(string(letters))
	if len(letters) > maxWordLength || english.IsStopWord(word) && !slices.Contains(keptStopWords, word) {
		return
	}
	stem, known := a.stems[word]
	if !known {
		stem = english.Stem(word, true)
		a.stems[word] = stem
	}
	add(stem)
}
