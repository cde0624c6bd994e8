package gateway

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
)

func FuzzPosition(f *testing.F) {
	for _, sample := range []string{"G.MQ..t1.a.b", "G....", "G.e30...1", "17", "...."} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, ok := parsePosition(text)
		if !ok {
			require.Zero(t, p)
			return
		}
		again, _ := parsePosition(p.String())
		require.Equal(t, p, again)
		require.NotZero(t, wire.Inspect((&Failure{ID: p.call}).Response().Raw).Kind, "a forged id cannot break the error that it gets")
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
		generation, back, ok := parseQuestionID(questionID("G", id))
		require.True(t, ok)
		require.EqualValues(t, "G", generation)
		require.Equal(t, id, back)
		if _, forged, ok := parseQuestionID(id); ok {
			require.Equal(t, forged, wire.Inspect(wire.Pong(forged).Raw).ID)
		}
	})
}
