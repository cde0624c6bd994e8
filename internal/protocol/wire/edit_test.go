package wire

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEdit(t *testing.T) {
	meta := Path{"params", "_meta"}
	a, b := append(slices.Clip(meta), "a.x"), append(slices.Clip(meta), "b")
	for name, c := range map[string]struct {
		text  string
		edits []Edit
		want  string
	}{
		"replaces":                    {`{"id":1,"n":12345678901234567890}`, []Edit{Set(Path{"id"}, `"x"`)}, `{"id":"x","n":12345678901234567890}`},
		"adds the objects on the way": {`{}`, []Edit{Set(a, "1"), Set(b, "2")}, `{"params":{"_meta":{"a.x":1,"b":2}}}`},
		"adds below null":             {`{"params":null}`, []Edit{Set(b, "2")}, `{"params":{"_meta":{"b":2}}}`},
		"adds nothing to an array":    {`{"params":[1]}`, []Edit{Set(b, "2")}, `{"params":[1]}`},
		"the first edit wins":         {`{}`, []Edit{Set(Path{"id"}, "1"), Set(Path{"id"}, "2")}, `{"id":1}`},
		"removes first and last":      {`{"a":1,"b":2,"c":3}`, []Edit{Remove(Path{"a"}), Remove(Path{"c"})}, `{"b":2}`},
		"removes nothing":             {`{"id":1}`, []Edit{Remove(b)}, `{"id":1}`},
		"finds an escaped key":        {`{"\u0069d":1}`, []Edit{Set(Path{"id"}, "2")}, `{"\u0069d":2}`},
		"edits a repeated key twice":  {`{"a":1,"b":2,"a":3}`, []Edit{Remove(Path{"a"})}, `{"b":2}`},
		"keeps white space":           {"{ \"a\" : [ 1 ],\n \"b\": 2 }", []Edit{Set(Path{"b"}, "3")}, "{ \"a\" : [ 1 ],\n \"b\": 3 }"},
		"removes what it has emptied": {`{"params":{"_meta":{"b":2}}}`, []Edit{Remove(b), RemoveIfEmpty(meta)}, `{"params":{}}`},
		"keeps what is not empty":     {`{"params":{"_meta":{"b":2,"c":3}}}`, []Edit{Remove(b), RemoveIfEmpty(meta)}, `{"params":{"_meta":{"c":3}}}`},
	} {
		require.Equal(t, c.want, string(Message{Raw: []byte(c.text)}.Edit(c.edits...).Raw), name)
	}
}

func TestNameAndIDAreChangedWithTheNextEdit(t *testing.T) {
	original := NewRequest("1", CallTool, `{"name":"docs__write"}`)
	m := original.WithName("write").Reissued("2")
	require.Same(t, &original.Raw[0], &m.Raw[0], "nothing has been copied yet")
	want := string(NewRequest("2", CallTool, `{"name":"write"}`).Raw)
	require.Equal(t, want, string(m.Bytes()))
	require.Equal(t, want, string(m.Edit(Remove(Path{"other"})).Raw))
}

// FuzzEditAgreesWithMaps makes the same edits with encoding/json.
func FuzzEditAgreesWithMaps(f *testing.F) {
	f.Add(`{"a":1, "b" :{"a":"}"},"c":null}`, "a", "b")
	f.Add(` {"":{},"\"":[] } `, `"`, "new")
	f.Fuzz(func(t *testing.T, text, removed, set string) {
		var want, got map[string]json.RawMessage
		isASCII := !strings.ContainsFunc(text+removed+set, func(r rune) bool { return r > 127 }) && !strings.Contains(strings.ToLower(text), `\ud`)
		if json.Unmarshal([]byte(text), &want) != nil || want == nil || removed == set || !isASCII { // encoding/json repairs broken Unicode
			return
		}
		delete(want, removed)
		want[set] = json.RawMessage("7")
		edited := Message{Raw: []byte(text)}.Edit(Remove(Path{removed}), Set(Path{set}, "7")).Raw
		require.NoError(t, json.Unmarshal(edited, &got), "%s", edited)
		require.Equal(t, want, got)
	})
}

func TestEnvelopeFindsTheIDWhereverItStands(t *testing.T) {
	content := `{"id":9,"text":"\"}]` + strings.Repeat("x", 2*maxEnvelope) + `\\","list":[{"id":8}]}`
	for text, want := range map[string]ID{
		`{"jsonrpc":"2.0","id":1,"result":` + content + `}`:    "1",
		`{"result":` + content + `,"jsonrpc":"2.0","id":"{a"}`: `"{a"`,
		`[{"jsonrpc":"2.0","id":1,"result":` + content + `}]`:  "",
		`{"jsonrpc":"2.0","id":1,"result":` + content[:100]:    "",
	} {
		var e Envelope
		for piece := range slices.Chunk([]byte(text), 7) {
			_, err := e.Write(piece)
			require.NoError(t, err)
		}
		require.Equal(t, want, e.Message().ID, text[:40])
	}
}

func TestEnvelopeKnowsARequestThatContinues(t *testing.T) {
	long := strings.Repeat(`é\u00e9\"`, maxEnvelope)
	var e Envelope
	_, err := e.Write([]byte(`{"jsonrpc":"2.0","method":"tools/call","params":{"arguments":{"a":"` + long + `"},"requestState":"` + long + `","name":"ask"},"id":7}`))
	require.NoError(t, err)
	m := e.Message()
	require.True(t, m.Continues)
	require.Equal(t, []string{"7", "ask"}, []string{string(m.ID), m.Name})
}
