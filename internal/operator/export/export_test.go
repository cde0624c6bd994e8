package export

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type record struct {
	Text   string  `json:"text,omitempty"`
	Number float64 `json:"number"`
}

func TestTextStaysTextInCSV(t *testing.T) {
	for text, want := range map[string]string{
		"plain": "plain", "": "", `a,"b"`: `"a,""b"""`, "=cmd|' /C calc'!A0": "'=cmd|' /C calc'!A0", "\t+1": "' +1", "-2": "'-2", "@SUM(A1)": "'@SUM(A1)",
		"a\u202eb": "a b", "＝1": "'＝1", "a\r\n=1": "a  =1", "\x1b[2J\u009b": `" [2J "`,
	} {
		var out strings.Builder
		require.NoError(t, (&Writer[record]{Out: &out, Format: CSV}).Write([]record{{text, -1.5}}))
		require.Equal(t, "text,number\n"+want+",-1.5\n", out.String(), text)
	}
}

func TestLaterRecordsContinueTheFile(t *testing.T) {
	for format, want := range map[Format]string{CSV: "text,number\n,1\na b,2\n", JSONLines: `{"number":1}` + "\n" + `{"text":"a\nb","number":2}` + "\n"} {
		var out strings.Builder
		w := &Writer[record]{Out: &out, Format: format}
		for _, records := range [][]record{nil, {{"", 1}}, {{"a\nb", 2}}} {
			require.NoError(t, w.Write(records))
		}
		require.Equal(t, want, out.String())
	}
}
