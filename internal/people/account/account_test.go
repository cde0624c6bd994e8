package account

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/testing/peopletest"
	"example.com/breakwater/internal/upstream/oauth"
)

func TestLinkSurvivesSigningInAndStaysText(t *testing.T) {
	in, w := peopletest.New(t), httptest.NewRecorder()
	pages := &Pages{Browsers: in.Browsers(), Callers: in.Callers, Log: in.Log, Audit: in.Audit}
	pages.Routes()["GET /account"](w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, `/account?connect=%22%3E%3Cb%3E&for=12`, nil))
	require.Contains(t, w.Body.String(), "/oauth/sso/start?next=%2Faccount%3Fconnect%3D%2522%253E%253Cb%253E%26for%3D12")
	require.Contains(t, w.Body.String(), `name="connect" value="&#34;&gt;&lt;b&gt;"`)
}

func TestEachConditionHasItsWordsAndButtons(t *testing.T) {
	for condition, want := range map[oauth.Condition]string{
		oauth.SignedOut: `Not connected<.*>Connect<`, oauth.SignedIn: `>Connected<.*>Disconnect<`,
		oauth.Ended: `No longer works.*primary">Connect again<.*>Disconnect<`, oauth.LacksScope: `Needs more permissions.*primary">Connect again<`,
	} {
		w := httptest.NewRecorder()
		require.NoError(t, accountPage.Show(w, http.StatusOK, accountView{Who: caller.Named("bot"), Services: []service{{Name: "docs", condition: condition}}}))
		require.Regexp(t, "(?s)"+want, w.Body.String())
	}
}
