package mend

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// isPattern reports whether JavaScript compiles a regular expression with the flag u, as ajv does. That syntax is
// stricter than most: it has no \- or \_ outside a class, no \A or \z, no inline flags, and no lone brace.
func isPattern(pattern string) bool {
	p := patternParser{rest: pattern}
	for repeatable := false; p.rest != "" && !p.failed; {
		repeatable = p.term(repeatable)
	}
	unknownName := slices.ContainsFunc(p.namesUsed, func(name string) bool { return !p.names[name] })
	return !p.failed && len(p.open) == 0 && p.highestUsed <= p.groups && !unknownName
}

// patternParser reads a pattern from left to right.
type patternParser struct {
	rest   string
	failed bool
	// open says of each open group whether a quantifier may follow it.
	open []bool
	// The capturing groups, and those that backreferences use.
	groups, highestUsed int
	names               map[string]bool
	namesUsed           []string
}

var (
	quantifier     = regexp.MustCompile(`^(?:[*+?]|\{(\d+)(?:,(\d*))?\})\??`)
	lookaround     = regexp.MustCompile(`^\?<?[=!]`)
	groupName      = regexp.MustCompile(`^\?<([\pL_$][\pL\p{Nd}_$]*)>`)
	backreference  = regexp.MustCompile(`^(?:([1-9]\d*)|k<([^>]+)>)`)
	classEscape    = regexp.MustCompile(`^(?:[dDsSwW]|[pP]\{(?:(\w+)=)?(\w+)\})`)
	surrogatePair  = regexp.MustCompile(`^u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})`)
	hexEscape      = regexp.MustCompile(`^(?:x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|u\{([[:xdigit:]]+)\})`)
	controlEscape  = regexp.MustCompile(`^c([A-Za-z])`)
	octalEscape    = regexp.MustCompile(`^0\d`)
	simpleEscapes  = map[rune]rune{'0': 0, 't': '\t', 'n': '\n', 'v': '\v', 'f': '\f', 'r': '\r'}
	binaryProperty = regexp.MustCompile(`^(Any|ASCII|Assigned|Alpha(betic)?|(Lower|Upper)(case)?|Cased|White_Space|(ASCII_)?Hex_Digit|X?ID_(Start|Continue)|` +
		`Emoji(_Presentation|_Modifier|_Modifier_Base|_Component)?|Extended_Pictographic|Ideographic|Diacritic|Dash|Math)$`)
)

func (p *patternParser) require(ok bool) { p.failed = p.failed || !ok }

// match reads what an expression matches, and returns its submatches, or nil.
func (p *patternParser) match(expression *regexp.Regexp) []string {
	found := expression.FindStringSubmatch(p.rest)
	if found != nil {
		p.rest = p.rest[len(found[0]):]
	}
	return found
}

// skip reads a prefix if it is there.
func (p *patternParser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *patternParser) next() rune {
	c, size := utf8.DecodeRuneInString(p.rest)
	p.require(size > 0)
	p.rest = p.rest[size:]
	return c
}

// term reads one element. The argument and the result say whether a quantifier may follow the last element read.
func (p *patternParser) term(repeatable bool) bool {
	if bounds := p.match(quantifier); bounds != nil {
		p.require(repeatable && (bounds[2] == "" || number(bounds[1], 10) <= number(bounds[2], 10)))
		return false
	}
	switch p.next() {
	case '^', '$', '|':
		return false
	case '(':
		p.open = append(p.open, p.group())
		return false
	case ')':
		p.require(len(p.open) > 0)
		if !p.failed {
			repeatable, p.open = p.open[len(p.open)-1], p.open[:len(p.open)-1]
		}
		return repeatable
	case '[':
		p.class()
	case '\\':
		return p.atomEscape()
	case '{', '}', ']':
		p.failed = true
	}
	return true
}

// group reads what follows an opening parenthesis, and reports whether the group may be repeated.
func (p *patternParser) group() bool {
	if p.match(lookaround) != nil {
		return false
	}
	if p.skip("?:") {
		return true
	}
	if named := p.match(groupName); named != nil {
		p.require(!p.names[named[1]])
		if p.names == nil {
			p.names = map[string]bool{}
		}
		p.names[named[1]] = true
	}
	p.groups++
	return true
}

// atomEscape reads what follows a backslash outside a class, and reports whether it may be repeated.
func (p *patternParser) atomEscape() bool {
	if p.skip("b") || p.skip("B") {
		return false
	}
	switch used := p.match(backreference); {
	case used == nil:
		p.escape()
	case used[1] != "":
		p.highestUsed = max(p.highestUsed, number(used[1], 10))
	default:
		p.namesUsed = append(p.namesUsed, used[2])
	}
	return true
}

// manyCharacters stands for an escape such as \d, which cannot be the end of a range.
const manyCharacters = -1

// class reads what follows an opening bracket.
func (p *patternParser) class() {
	p.skip("^")
	for !p.failed && !p.skip("]") {
		low := p.classAtom()
		if !strings.HasPrefix(p.rest, "-]") && p.skip("-") {
			high := p.classAtom()
			p.require(low != manyCharacters && low <= high)
		}
	}
}

func (p *patternParser) classAtom() int {
	switch {
	case p.skip(`\b`):
		return '\b'
	case p.skip(`\-`):
		return '-'
	case p.skip(`\`):
		return p.escape()
	default:
		return int(p.next())
	}
}

// escape reads what follows a backslash, and returns the code point that it stands for.
func (p *patternParser) escape() int {
	if class := p.match(classEscape); class != nil {
		p.require(class[2] == "" || isUnicodeProperty(class[1], class[2]))
		return manyCharacters
	}
	if pair := p.match(surrogatePair); pair != nil {
		return int(utf16.DecodeRune(rune(number(pair[1], 16)), rune(number(pair[2], 16)))) //nolint:gosec // four digits each
	}
	if digits := p.match(hexEscape); digits != nil {
		code := number(strings.Join(digits[1:], ""), 16)
		p.require(code <= unicode.MaxRune)
		return code
	}
	if letter := p.match(controlEscape); letter != nil {
		return int(letter[1][0] % 32)
	}
	p.require(!octalEscape.MatchString(p.rest))
	c := p.next()
	if code, ok := simpleEscapes[c]; ok {
		return int(code)
	}
	p.require(strings.ContainsRune(`^$\.*+?()[]{}|/`, c))
	return int(c)
}

// isUnicodeProperty reports whether \p{name=value} exists, or \p{value} if name is "". It knows only the usual binary properties.
func isUnicodeProperty(name, value string) bool {
	isCategory := unicode.Categories[value] != nil || unicode.CategoryAliases[value] != ""
	switch name {
	case "":
		return isCategory || binaryProperty.MatchString(value)
	case "General_Category", "gc":
		return isCategory
	case "Script", "sc", "Script_Extensions", "scx":
		return unicode.Scripts[value] != nil
	default:
		return false
	}
}

// number reads digits. One that is too large becomes the largest int32.
func number(digits string, base int) int {
	n, _ := strconv.ParseInt(digits, base, 32)
	return int(n)
}
