package dashboard

import (
	"crypto/sha256"
	"encoding/base64"
	"io/fs"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPageHasEveryFileAndItsPolicyAllowsThem(t *testing.T) {
	res := httptest.NewRecorder()
	Serve(res, nil)
	page := res.Body.String()
	names, err := fs.Glob(files, "*/*.js")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range append(names, "page.css") {
		require.Contains(t, page, read(name), name)
	}
	for _, tag := range []string{"script", "style"} {
		_, inline, _ := strings.Cut(page, "<"+tag)
		inline, _, _ = strings.Cut(inline[strings.Index(inline, ">")+1:], "</"+tag) // as a browser ends it
		sum := sha256.Sum256([]byte(inline))
		require.Contains(t, res.Header().Get("Content-Security-Policy"), tag+"-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"';")
	}
}
