// Package mend makes the definitions of tools, prompts, resources and templates acceptable to the
// official clients, which refuse a whole listing for one bad definition. A definition is mended
// where its meaning is plain, and left out where it is not. A sound one keeps every byte.
package mend

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// Outcome says what has become of a definition that cannot be listed as it is. Its values are stored.
type Outcome string

// The outcomes. A sound definition has none.
const (
	Mended  Outcome = "mended"
	LeftOut Outcome = "left_out"
	// NeedsTask is for a sound tool that runs only as a task. It is left out too.
	NeedsTask Outcome = "needs_task"
)

// Result is a definition as it is to be listed.
type Result struct {
	// Text is "" if the definition is left out.
	Text    string
	Outcome Outcome
	// Problem is why the definition is left out, or else the first thing that was mended.
	Problem string
}

// Mender mends the definitions of one upstream.
type Mender struct {
	modern    bool
	schemaIDs SchemaIDs
}

// New returns the Mender for an upstream that speaks the given revision. The eras ask different things of a tool's schemas.
func New(version wire.Version) *Mender { return &Mender{version.Modern(), SchemaIDs{}} }

// report collects what is wrong with one definition.
type report struct{ mended, refused string }

// location is where a value is in a definition. Its methods report a problem there, and return the value's new text.
type location struct {
	report *report
	path   string
}

// absent is the text of a value that is missing, or is to be removed.
const absent = ""

func (p location) below(key string) location {
	return location{p.report, strings.TrimPrefix(fmt.Sprintf("%s.%.40s", p.path, key), ".")}
}

func (p location) describe(problem string) string { return cmp.Or(p.path, "it") + " " + problem }

// replace mends the value.
func (p location) replace(text, problem string) string {
	p.report.mended = cmp.Or(p.report.mended, p.describe(problem))
	return text
}

// refuse leaves the whole definition out.
func (p location) refuse(problem string) string {
	p.report.refused = cmp.Or(p.report.refused, p.describe(problem))
	return absent
}

// apply mends a whole definition.
func apply(definition string, mend rule) Result {
	var found report
	at := location{report: &found}
	text := readable(at, definition)
	if text != absent {
		text = mend(at, gjson.Parse(text))
	}
	switch {
	case found.refused != "":
		return Result{Outcome: LeftOut, Problem: found.refused}
	case found.mended != "":
		return Result{Text: text, Outcome: Mended, Problem: found.mended}
	default:
		return Result{Text: definition}
	}
}

// maxNesting is well within what the clients' parsers and validators can recurse into.
const maxNesting = 128

// readable returns JSON that every client can decode. A number that overflows a float64 becomes the largest that does not.
func readable(at location, text string) string {
	if !json.Valid([]byte(text)) {
		return at.refuse("is not valid JSON")
	}
	var mended strings.Builder
	copied, depth := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i = closingQuote(text, i)
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case '0' <= c && c <= '9':
			end := len(text) - len(strings.TrimLeft(text[i:], "0123456789.eE+-"))
			if _, err := strconv.ParseFloat(text[i:end], 64); err != nil {
				mended.WriteString(text[copied:i] + at.replace(fmt.Sprint(math.MaxFloat64), "has a number that is too large for clients to read"))
				copied = end
			}
			i = end - 1
		}
		if depth > maxNesting {
			return at.refuse(fmt.Sprintf("is nested more than %d levels deep", maxNesting))
		}
	}
	return mended.String() + text[copied:]
}

// closingQuote returns the index at which a string in valid JSON ends.
func closingQuote(text string, opening int) int {
	i := opening + 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i
}
