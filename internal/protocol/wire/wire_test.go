package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var samples = []string{
	`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a","arguments":{"x":1.10}}}`,
	` {"method":"resources/read","params":{"uri":"a:b","requestState":"s"},"id":"\u0061","jsonrpc":"2.0"} `,
	`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`,
	`{"jsonrpc":"2.0","id":1,"result":{}}`,
	`{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"m"}}`,
	`[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"n"}]`,
	`{"jsonrpc":"2.0","id":1,"method":"ping","\u006dethod":"other"}`,
	`{"jsonrpc":"2.0","id":1,"method":"ping","paramſ":{},"params":{}}`,
	`{"jsonrpc":"2.0","\u0069d":1,"method":"ping"}`,
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a\ud800\u0062"}}`,
	`{"a":"[[[\"","b":[[{}]]`,
}

func TestDecodeReadsWhatRoutingNeeds(t *testing.T) {
	raw := `{"jsonrpc":"2.0","id":"r","method":"resources/read","params":{"name":"no","uri":"a:b","requestState":"s",` +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`
	body, err := Decode([]byte(raw))
	require.NoError(t, err)
	m := body.Messages[0]
	m.Raw, m.Params = nil, ""
	require.Equal(t, Message{Kind: Request, ID: `"r"`, Method: ReadResource, Name: "a:b", Version: LatestModern, Continues: true}, m)
}

func TestDecodeRefusals(t *testing.T) {
	ping := `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	for raw, want := range map[string]string{
		ping + ping: "after top-level value at byte 41",
		`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`:      "an integer",
		`{"jsonrpc":"2.0","id":1e30,"method":"ping"}`:     "fits in 64 bits",
		`{"jsonrpc":"2.0","id":"\ud800","method":"ping"}`: "half of a surrogate pair",
		`[]`: "the batch is empty",
		"[" + strings.Repeat(ping+",", maxBatch) + ping + "]":                             "more than 100 members",
		`[{"jsonrpc":"2.0","id":1,"method":"initialize"}]`:                                "cannot be part of a batch",
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`:                                     "string or a number",
		`{"jsonrpc":"2.0","id":"` + strings.Repeat("a", maxID) + `"}`:                     "longer than 1024 bytes",
		`{"jsonrpc":"2.0","id":1,"Method":"ping"}`:                                        `must be spelled "method"`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"NAME":"a"}}`:            `must be spelled "name"`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"\ud800\u0061"}}`: "half of a surrogate pair",
		`{"jsonrpc":"2.0","id":1,"method":7}`:                                             "non-empty string",
		`{"jsonrpc":"2.0","id":1,"method":"ping","params":"x"}`:                           "must be an object",
		`{"jsonrpc":"2.0","id":1,"method":"ping","result":{}}`:                            "exactly one of",
		`{"jsonrpc":"2.0","result":{}}`:                                                   `needs the "id"`,
	} {
		_, err := Decode([]byte(raw))
		require.ErrorContains(t, err, want, raw)
	}
}

func TestOnlyBracketsOutsideStringsCountAsNesting(t *testing.T) {
	for doc, want := range map[string]bool{
		`[{}]`: false, `[[],[],[]]`: false, `[{"a":[`: true, `["[[["]`: false, `["\"[[["]`: false, `["\\",[[`: true, `["[[[`: false,
	} {
		require.Equal(t, want, nestsDeeperThan([]byte(doc), 2), doc)
	}
}

func TestIDsMatchAsPeersRewriteThem(t *testing.T) {
	require.True(t, ID(`"\u0061"`).Matches(`"a"`))
	require.True(t, ID(`1.0`).Matches(`1`))
	require.True(t, ID(`9007199254740993`).Matches(`9007199254740992`))
	require.True(t, ID(`-0`).Matches(`0`))
	require.False(t, ID(`"1"`).Matches(`1`))
	require.False(t, ID(`1`).Matches(""))
	require.True(t, ID(`"1"`).MatchesInOtherType(`1`))
	require.True(t, ID(`1`).MatchesInOtherType(`"1"`))
	require.False(t, ID(`"2"`).MatchesInOtherType(`1`))
	require.False(t, ID(`""`).MatchesInOtherType(""))
}

// FuzzDecode checks that whatever is accepted means the same to encoding/json,
// which matches keys in any case and keeps the last of a repeat.
func FuzzDecode(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		body, err := Decode(raw)
		if refusal, ok := errors.AsType[*DecodeError](err); ok {
			require.True(t, json.Valid(refusal.Cause.Response(refusal.ID).Raw))
			return
		}
		require.NoError(t, err)
		for _, m := range body.Messages {
			var peer struct {
				ID, Params json.RawMessage
				Method     Method
			}
			if err := json.Unmarshal(m.Raw, &peer); m.Kind != Response {
				require.NoError(t, err)
				require.Equal(t, peer.Method, m.Method)
			}
			require.Equal(t, strings.TrimSuffix(string(peer.ID), "null"), string(m.ID))
			var params struct{ Name string }
			if m.Method == CallTool && json.Unmarshal(peer.Params, &params) == nil {
				require.Equal(t, params.Name, m.Name)
			}
			if m.ID != "" {
				spliced, err := Decode(m.WithID(`"other"`).Raw)
				require.NoError(t, err)
				require.Equal(t, ID(`"other"`), spliced.Messages[0].ID)
				require.Equal(t, bytes.TrimSpace(m.Raw), bytes.TrimSpace(spliced.Messages[0].WithID(m.ID).Raw))
			}
		}
	})
}

func FuzzInspect(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		require.Equal(t, raw, InspectHead(raw).Raw)
		for _, m := range append(InspectBatch(raw), Inspect(raw)) {
			if m.Kind != 0 {
				require.True(t, json.Valid(m.Raw))
				require.True(t, json.Valid(m.WithID("1").Raw))
			}
		}
	})
}

func FuzzParseID(f *testing.F) {
	for _, sample := range []string{`1`, `"a"`, `1,"method":"x"`, ` 1`, `null`, `[1]`, `"`, `-0.0e1`} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := ParseID(text); ok {
			require.Equal(t, ID(text), Inspect(Pong(id).Raw).ID, "an id cannot break out of its place")
		}
	})
}

func FuzzSkimAgreesWithInspect(f *testing.F) {
	for _, seed := range []string{
		`{"id":1,"result":{"a":["}\\\\","\\"{"]}}`, `{"result":"x","id":"a"}`, `{"id":1,"error":{"code":1}}`, `{"id":1,"result":{},"error":null}`,
		`{"id":1,"method":"m","params":{"result":1}}`, `{"id":1,"result":{"a":"}}`, `{"id":1,"result":{"a":[}}`, `[{"id":1,"result":1}]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		strict := Inspect(raw)
		skimmed, ok := Skim(raw, true)
		if !wellFormed(raw) {
			return
		}
		require.Equal(t, strict.Kind == Response && !strict.Get("error").Exists(), ok)
		if !ok {
			return
		}
		require.Equal(t, strict.ID, skimmed.ID)
		for end := range bytes.LastIndexByte(raw, '}') {
			_, ok := Skim(raw[:end], true)
			require.False(t, ok, "the message is cut after %s", raw[:end])
		}
	})
}
