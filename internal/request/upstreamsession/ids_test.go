package upstreamsession

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

func FuzzPosition(f *testing.F) {
	for _, sample := range []string{"G.MQ..t1.a.b", "G....", "G.e30...1", "17", "....", "docs~G....", "~...."} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p := parsePosition(text)
		require.Equal(t, p, parsePosition(p.String()))
		require.NotZero(t, wire.Inspect((&call.Failure{ID: p.Request}).Response().Raw).Kind, "a forged id cannot break the error that it gets")
	})
}

func FuzzQuestionID(f *testing.F) {
	for _, sample := range []string{`9007199254740993`, `"a:\"b"`, `"G:1,\"method\":\"x\""`, `"G:"`} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, ok := wire.ParseID(text)
		if !ok || !utf8.ValidString(text) {
			return
		}
		tag, back, ok := ParseQuestionID(Tag{"docs", "G"}.QuestionID(id))
		require.True(t, ok)
		require.Equal(t, Tag{"docs", "G"}, tag)
		require.Equal(t, id, back)
		if _, forged, ok := ParseQuestionID(id); ok {
			require.Equal(t, forged, wire.Inspect(wire.Pong(forged).Raw).ID)
		}
	})
}
