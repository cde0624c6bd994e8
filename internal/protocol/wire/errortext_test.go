package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestErrorsAreRecognised(t *testing.T) {
	large := `"` + strings.Repeat("a", 200<<10) + `"`
	for name, c := range map[string]struct {
		raw                  string
		isError, isToolError bool
	}{
		"a result":                        {raw: `{"id":1,"result":{}}`},
		"an error":                        {raw: `{"id":1,"error":{"code":1}}`, isError: true},
		"a null error":                    {raw: `{"id":1,"result":{},"error":null}`},
		"the start of an error":           {raw: `{"id":1,"error":{"code":1,"message":"cu`, isError: true},
		"the keys, deeper in a result":    {raw: `{"result":{"error":{},"content":{"isError":true}}}`},
		"a tool error":                    {raw: `{"result":{"isError":true}}`, isToolError: true},
		"isError is false":                {raw: `{"result":{"isError":false}}`},
		"isError before a large content":  {raw: `{"result":{"isError":true,"content":` + large + `}}`, isToolError: true},
		"isError after a large content":   {raw: `{"result":{"content":` + large + `,"isError":true}}`, isToolError: true},
		"isError across the 64 KiB limit": {raw: `{"result":{"a":"` + strings.Repeat("a", 64<<10-22) + `","isError":true}}`, isToolError: true},
	} {
		require.Equal(t, c.isError, IsError([]byte(c.raw)), name)
		require.Equal(t, c.isToolError, IsToolError([]byte(c.raw)), name)
	}
}

func TestMapText(t *testing.T) {
	hide := strings.NewReplacer("secret", `"hidden"`).Replace
	for name, c := range map[string]struct{ raw, want string }{
		"an error's strings": {
			`{"id":1,"error":{"code":1,"message":"a secret","data":["secret"]}}`,
			`{"id":1,"error":{"code":1,"message":"a \"hidden\"","data":["\"hidden\""]}}`,
		},
		"an escaped string":    {`{"result":{"a":"\"\u0073ecret"}}`, `{"result":{"a":"\"\"hidden\""}}`},
		"the id remains":       {`{"id":"secret","result":"secret"}`, `{"id":"secret","result":"\"hidden\""}`},
		"only keys of letters": {`{"result":{"secret" :1,"secret-2":2}}`, `{"result":{"secret" :1,"\"hidden\"-2":2}}`},
		"other spellings remain": {
			`{"result":{"a": [9007199254740993,1.10,"\u00e9\/"],"b":"secret"}}`,
			`{"result":{"a": [9007199254740993,1.10,"\u00e9\/"],"b":"\"hidden\""}}`,
		},
		"plain text":             {`<p>bad secret</p>`, `<p>bad "hidden"</p>`},
		"JSON, but not JSON-RPC": {`{"error":"\u0073ecret"}`, `{"error":"\"hidden\""}`},
	} {
		original := Inspect([]byte(c.raw))
		require.Equal(t, c.want, string(original.MapText(hide).Raw), name)
		require.Equal(t, c.raw, string(original.Raw), name)
	}
}
