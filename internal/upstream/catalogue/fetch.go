package catalogue

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

const (
	maxPages     = 1000
	maxListBytes = 8 << 20
)

// FetchAll fetches every page of a listing with ask, and returns the entries as one
// JSON array. The array is empty if the upstream lacks the method.
func FetchAll(kind Kind, ask func(method wire.Method, params string) (wire.Message, error)) (string, error) {
	var list strings.Builder
	unusable := func(format string, args ...any) error {
		description := "answered " + string(kind.Method()) + " " + fmt.Sprintf(format, args...)
		return &upstream.Error{Fault: upstream.Rejected, Description: description}
	}
	seen := map[string]bool{}
	for params := "{}"; ; {
		answer, err := ask(kind.Method(), params)
		page := gjson.GetBytes(answer.Raw, "result")
		entries, cursor := page.Get(string(kind)), page.Get("nextCursor").Str
		switch {
		case err != nil:
			return "", err
		case answer.Failed && answer.ErrorCode() == wire.CodeMethodNotFound && len(seen) == 0:
			return "[]", nil
		case answer.Failed:
			return "", unusable("with the error %.200q", answer.ErrorText())
		case !entries.IsArray() && entries.Raw != "null": // Go servers encode an empty list as null
			return "", unusable("without a list of %s", kind)
		}
		for _, entry := range entries.ForEach {
			if entry.IsObject() {
				list.WriteString("," + entry.Raw)
			}
		}
		switch {
		case list.Len() > maxListBytes:
			return "", unusable("with more than %d MiB", maxListBytes>>20)
		case cursor == "":
			return "[" + strings.TrimPrefix(list.String(), ",") + "]", nil
		case seen[cursor] || len(seen) == maxPages-1:
			return "", unusable("with pages that do not end")
		}
		seen[cursor], params = true, wire.Object("cursor", cursor)
	}
}
