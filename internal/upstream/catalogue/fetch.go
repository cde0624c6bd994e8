package catalogue

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	maxPages     = 1000
	maxListBytes = 8 << 20
)

// FetchAll fetches every page of a listing with ask, until there is no cursor or one repeats, and
// returns the entries as one JSON array. The array is empty if the upstream lacks the method.
//
// The empty string is a cursor like any other, but some servers mean the end by it. Asked for
// that page, they start again or fail. Neither adds anything to the listing, or fails it.
func FetchAll(kind Kind, ask func(method wire.Method, params string) (wire.Message, error)) (string, error) {
	read := pages{kind: kind, followed: map[string]bool{}, earlier: map[string]bool{}}
	for params, mayBePastEnd := "{}", false; ; {
		answer, err := ask(kind.Method(), params)
		lacksMethod := err == nil && answer.Failed && answer.ErrorCode() == wire.CodeMethodNotFound
		if isFirstPage := len(read.followed) == 0; isFirstPage && lacksMethod {
			return "[]", nil
		}
		if err == nil {
			err = read.add(answer)
		}
		cursor := answer.Get("result.nextCursor")
		switch {
		case read.entries.Len() > maxListBytes:
			return "", read.unusable("with more than %d MiB", maxListBytes>>20)
		case err != nil && mayBePastEnd && mayBeAboutCursor(err):
			return read.list(), nil
		case err != nil:
			return "", err
		case cursor.Type != gjson.String || read.followed[cursor.Str]:
			return read.list(), nil
		case len(read.followed) == maxPages-1:
			return "", read.unusable("with pages that do not end")
		}
		read.followed[cursor.Str] = true
		params, mayBePastEnd = wire.Object("cursor", cursor.Str), cursor.Str == ""
	}
}

// mayBeAboutCursor reports whether the upstream has read a request and failed on it.
func mayBeAboutCursor(err error) bool {
	e := upstream.AsError(err)
	if e == nil || e.RetryAfter > 0 || e.CausedByGateway() {
		return false
	}
	return e.MayHaveRun() || e.Fault == upstream.Rejected || e.Fault == upstream.WrongAddress
}

// pages collects the entries of one listing.
type pages struct {
	kind     Kind
	entries  strings.Builder
	followed map[string]bool
	// earlier holds the names of the entries on the pages so far.
	earlier map[string]bool
}

// add takes the entries of a page. If the upstream may have started again, it takes only new ones.
func (p *pages) add(answer wire.Message) error {
	entries := answer.Get("result." + string(p.kind))
	switch {
	case answer.Failed:
		return p.unusable("with the error %.200q", answer.ErrorText())
	case !entries.IsArray() && entries.Raw != "null": // Go servers encode an empty list as null
		return p.unusable("without a list of %s", p.kind)
	}
	added, mayHaveRestarted := map[string]bool{}, p.followed[""] || p.followed[answer.Get("result.nextCursor").Str]
	for _, entry := range entries.ForEach {
		name := cmp.Or(entry.Get(p.kind.key()).Str, entry.Raw)
		repeated := mayHaveRestarted && p.earlier[name]
		if entry.IsObject() && !repeated {
			added[strings.Clone(name)] = true // or it would keep its whole page in memory
			p.entries.WriteString("," + entry.Raw)
		}
	}
	maps.Copy(p.earlier, added)
	return nil
}

func (p *pages) list() string { return "[" + strings.TrimPrefix(p.entries.String(), ",") + "]" }

func (p *pages) unusable(format string, args ...any) error {
	description := "answered " + string(p.kind.Method()) + " " + fmt.Sprintf(format, args...)
	return &upstream.Error{Fault: upstream.Rejected, Description: description}
}
