package browser_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/people/browser"
	"example.com/breakwater/internal/testing/peopletest"
)

// after returns the request of a browser that has got a response.
func after(t *testing.T, response *httptest.ResponseRecorder, form string) *http.Request {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://behind-a-proxy/account", strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, cookie := range response.Result().Cookies() {
		r.AddCookie(cookie)
	}
	return r
}

func TestSessionWithAKeyEndsWithTheKey(t *testing.T) {
	in, w := peopletest.New(t), httptest.NewRecorder()
	sessions := in.Browsers()
	require.NoError(t, sessions.SignInWithKey(w, after(t, httptest.NewRecorder(), ""), peopletest.BotKey))
	require.Regexp(t, `^__Host-breakwater_session=[\w-]+; Path=/; Max-Age=3600; HttpOnly; Secure; SameSite=Lax$`, w.Header().Get("Set-Cookie"))
	who, err := sessions.Visitor(after(t, w, ""))
	require.NoError(t, err)
	require.EqualValues(t, "bot", who.Name)

	in.Callers.Anonymous = true
	in.Callers.Apply(config.Access{})
	_, err = sessions.Visitor(after(t, w, ""))
	require.ErrorIs(t, err, browser.ErrSignedOut)
}

func TestSealedValueOpensOnlyUnderItsNameAndInTime(t *testing.T) {
	in, r := peopletest.New(t), after(t, httptest.NewRecorder(), "")
	site := in.Browsers().Site
	sealed, err := browser.Seal(site, r, "a", 7, time.Minute)
	require.NoError(t, err)
	opens := func(name string) bool {
		value, ok := browser.Open[int](site, r, name, sealed)
		return ok && value == 7
	}
	require.Equal(t, []bool{true, false}, []bool{opens("a"), opens("b")})
	in.Clock.Advance(time.Minute)
	require.False(t, opens("a"))
	require.ErrorIs(t, browser.Remember(site, httptest.NewRecorder(), r, "a", strings.Repeat("x", 3000), time.Minute), browser.ErrTooLarge)
}

func TestFormNeedsItsTokenAndItsOrigin(t *testing.T) {
	site, w := peopletest.New(t).Browsers().Site, httptest.NewRecorder()
	field := browser.FormTokenField + "=" + site.FormToken(w, after(t, httptest.NewRecorder(), ""))
	accepted := func(r *http.Request, origin string) bool {
		r.Header.Set("Origin", origin)
		_, err := site.ReadForm(httptest.NewRecorder(), r)
		return err == nil
	}
	require.True(t, accepted(after(t, w, field), peopletest.PublicURL))
	require.False(t, accepted(after(t, w, field), "https://sibling.gateway.example"))
	require.False(t, accepted(after(t, w, field+"x"), peopletest.PublicURL))
	require.False(t, accepted(after(t, w, field+"&x="+strings.Repeat("x", 32<<10)), peopletest.PublicURL))
	require.False(t, accepted(after(t, httptest.NewRecorder(), browser.FormTokenField+"="), peopletest.PublicURL))
}

func TestPaceIsEachCallersOwn(t *testing.T) {
	in := peopletest.New(t)
	sessions := in.Browsers()
	for range 60 {
		require.NoError(t, sessions.CountAction("ada"))
	}
	require.Error(t, sessions.CountAction("ada"))
	require.NoError(t, sessions.CountAction("bob"))
	in.Clock.Advance(time.Second)
	require.NoError(t, sessions.CountAction("ada"))
}
