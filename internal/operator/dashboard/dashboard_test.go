package dashboard

import (
	"crypto/sha256"
	"encoding/base64"
	"io/fs"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/protocol/reason"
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

// choicesIn returns the strings of a constant array in views/history.js, including those of the arrays that it spreads.
func choicesIn(t *testing.T, name string) (choices []string) {
	t.Helper()
	_, array, found := strings.Cut(read("views/history.js"), "const "+name+" = [")
	require.True(t, found, name)
	array, _, _ = strings.Cut(array, "]")
	for item := range strings.FieldsSeq(strings.ReplaceAll(array, ",", " ")) {
		if spread, ok := strings.CutPrefix(item, "..."); ok {
			choices = append(choices, choicesIn(t, spread)...)
		} else {
			choices = append(choices, strings.Trim(item, `"`))
		}
	}
	return choices
}

func distinct[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

func TestFiltersOfferExactlyWhatTheGatewayTakes(t *testing.T) {
	var subjects []audit.Action
	for _, action := range audit.Actions() {
		subjects = append(subjects, action.Subject())
	}
	for name, want := range map[string][]string{
		"gatewayReasons": distinct(reason.EventClasses()),
		"outcomes":       distinct(callhistory.Outcomes()),
		"eventTypes":     distinct(state.EventTypes()),
		"auditSubjects":  distinct(subjects),
	} {
		require.ElementsMatch(t, want, choicesIn(t, name), name)
	}
}
