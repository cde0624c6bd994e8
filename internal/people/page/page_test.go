package page

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/testing/testkit"
	"example.com/breakwater/internal/theme"
)

func shown(t *testing.T, err error) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Serve(testkit.NewOutput(t, "log").Logger(), func(http.ResponseWriter, *http.Request) error { return err })(w, nil)
	return w
}

func TestProblemIsShownAsTextUnderAPolicyThatAllowsOnlyItsStyle(t *testing.T) {
	const markup = `"><script>alert(1)</script>`
	w := shown(t, &Problem{Status: http.StatusForbidden, Title: markup, Advice: markup, Detail: markup, Next: Link{markup, "app://back?" + markup}})
	require.Equal(t, http.StatusForbidden, w.Code)
	require.NotContains(t, w.Body.String(), "<script")
	require.Contains(t, w.Body.String(), `href="app://back?`)
	_, style, _ := strings.Cut(w.Body.String(), "<style>")
	style, _, _ = strings.Cut(style, "</style>")
	require.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'; style-src "+theme.Source(style)+";")
}

func TestOtherErrorsAreNotShown(t *testing.T) {
	for status, err := range map[int]error{503: fmt.Errorf("hush: %w", fleet.ErrStoreUnavailable), 500: errors.New("hush")} {
		w := shown(t, err)
		require.Equal(t, status, w.Code)
		require.NotContains(t, w.Body.String(), "hush")
	}
}
