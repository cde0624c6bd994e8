package dashboard

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/upstream/state"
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

func TestFiltersOfferAllThatTheGatewayTakes(t *testing.T) {
	script := read("views/history.js")
	var subjects []audit.Action
	for _, action := range audit.Actions() {
		subjects = append(subjects, action.Subject())
	}
	for choice := range strings.FieldsSeq(strings.NewReplacer("[", " ", "]", " ").Replace(fmt.Sprint(callhistory.Outcomes(), state.EventTypes(), subjects))) {
		require.Contains(t, script, `"`+choice+`"`)
	}
}
