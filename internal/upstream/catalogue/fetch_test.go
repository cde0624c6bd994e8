package catalogue

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

func page(result string) wire.Message { return wire.NewResult("1", result) }

// fetchPages lists tools from an upstream that gives these answers in turn. It also returns each request's parameters.
func fetchPages(answers ...wire.Message) (list string, sent []string, err error) {
	list, err = FetchAll(Tools, func(_ wire.Method, params string) (wire.Message, error) {
		sent = append(sent, params)
		if len(sent) > len(answers) {
			return wire.Message{}, io.ErrUnexpectedEOF
		}
		return answers[len(sent)-1], nil
	})
	return list, sent, err
}

// numberedPages returns a listing of n pages, with one entry on each.
func numberedPages(n int) (pages []wire.Message) {
	for i := 1; i < n; i++ {
		pages = append(pages, page(fmt.Sprintf(`{"tools":[{}],"nextCursor":"%d"}`, i)))
	}
	return append(pages, page(`{"tools":[{}]}`))
}

var methodNotFound = (&wire.Error{Code: wire.CodeMethodNotFound, Message: "no such method"}).Response("1")

func TestFetchAllFollowsCursorsAndKeepsEachEntrysText(t *testing.T) {
	list, sent, err := fetchPages(
		page(`{"tools":[{`+fragile+`}],"nextCursor":"a\"b"}`),
		page(`{"tools":[],"nextCursor":"c"}`),
		page(`{"tools":[{"name":"b"}],"nextCursor":null}`),
	)
	require.NoError(t, err)
	require.Equal(t, `[{`+fragile+`},{"name":"b"}]`, list)
	require.Equal(t, []string{`{}`, `{"cursor":"a\"b"}`, `{"cursor":"c"}`}, sent)
}

func TestFetchAllAccepts(t *testing.T) {
	for name, c := range map[string]struct {
		answers []wire.Message
		want    string
	}{
		"a missing method":            {[]wire.Message{methodNotFound}, "[]"},
		"a null list":                 {[]wire.Message{page(`{"tools":null}`)}, "[]"},
		"entries that are no objects": {[]wire.Message{page(`{"tools":[1,{},null,"a"]}`)}, "[{}]"},
		"the most pages":              {numberedPages(maxPages), "[" + strings.Repeat("{},", maxPages-1) + "{}]"},
	} {
		list, _, err := fetchPages(c.answers...)
		require.NoError(t, err, name)
		require.Equal(t, c.want, list, name)
	}
}

func TestFetchAllRejects(t *testing.T) {
	first := page(`{"tools":[{}],"nextCursor":"a"}`)
	half := `"tools":[{"name":"` + strings.Repeat("a", maxListBytes/2) + `"}]`
	for name, c := range map[string]struct {
		answers []wire.Message
		want    string
	}{
		"an error":                      {[]wire.Message{(&wire.Error{Code: 1, Message: "oops"}).Response("1")}, `with the error "oops"`},
		"a missing method after a page": {[]wire.Message{first, methodNotFound}, `with the error "no such method"`},
		"no list":                       {[]wire.Message{page(`{"prompts":[]}`)}, "without a list of tools"},
		"too many pages":                {numberedPages(maxPages + 1), "with pages that do not end"},
		"too many bytes":                {[]wire.Message{page(`{` + half + `,"nextCursor":"a"}`), page(`{` + half + `}`)}, "with more than 8 MiB"},
	} {
		list, _, err := fetchPages(c.answers...)
		require.Equal(t, &upstream.Error{Fault: upstream.Rejected, Description: "answered tools/list " + c.want}, err, name)
		require.Empty(t, list, name)
	}
}

func TestFetchAllReturnsNoPartialList(t *testing.T) {
	list, _, err := fetchPages(page(`{"tools":[{}],"nextCursor":"a"}`))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Empty(t, list)
}
