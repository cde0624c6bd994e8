package catalogue

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

func TestEmptyAndRepeatedCursors(t *testing.T) {
	const a, b = `{"name":"a"}`, `{"name":"b"}`
	pageOf := func(tool, cursor string) wire.Message {
		return page(`{"tools":[` + tool + `],"nextCursor":` + cursor + `}`)
	}
	for name, c := range map[string]struct {
		answers []wire.Message
		want    string
	}{
		"more follows an empty cursor":       {[]wire.Message{pageOf(a, `""`), pageOf(b, "null")}, array(a, b)},
		"it starts again":                    {[]wire.Message{pageOf(a, `""`), pageOf(a, `""`)}, array(a)},
		"it starts again after two pages":    {[]wire.Message{pageOf(a, `"2"`), pageOf(b, `""`), pageOf(a, `"2"`)}, array(a, b)},
		"it starts again with other text":    {[]wire.Message{pageOf(a, `""`), pageOf(`{"name":"a","title":"now"}`, `""`)}, array(a)},
		"it refuses the empty cursor":        {[]wire.Message{pageOf(a, `""`), methodNotFound}, array(a)},
		"it has no list for an empty cursor": {[]wire.Message{pageOf(a, `""`), page(`{}`)}, array(a)},
		"it ignores cursors":                 {[]wire.Message{pageOf(a, `"2"`), pageOf(a, `"2"`)}, array(a)},
		"its last page repeats the cursor":   {[]wire.Message{pageOf(a, `"2"`), pageOf(b, `"2"`)}, array(a, b)},
	} {
		list, sent, err := fetchPages(c.answers...)
		require.NoError(t, err, name)
		require.Equal(t, c.want, list, name)
		require.Len(t, sent, len(c.answers), name)
	}
}

func TestOnlyAFailureThatTheEmptyCursorMayHaveCausedEndsTheListing(t *testing.T) {
	for fault, ends := range map[upstream.Fault]bool{
		upstream.ServerError: true, upstream.Rejected: true, upstream.Broken: true,
		upstream.Unreachable: false, upstream.Throttled: false, upstream.Abandoned: false,
	} {
		_, err := FetchAll(Tools, func(_ wire.Method, params string) (wire.Message, error) {
			if params == `{"cursor":""}` {
				return wire.Message{}, &upstream.Error{Fault: fault}
			}
			return page(`{"tools":[{"name":"a"}],"nextCursor":""}`), nil
		})
		require.Equal(t, ends, err == nil, fault)
	}
}
