package percaller_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/testing/peopletest"
	"example.com/breakwater/internal/upstream/percaller"
)

// sent returns the secret that a request with the account carries, or "" if the request is not sent.
func sent(t *testing.T, a *percaller.Account) string {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
	req.Header = http.Header{"X-Key": {"the operator's"}, "Authorization": {"the operator's"}}
	if a.Check(t.Context()) != nil || a.Authorize(t.Context(), req, nil) != nil {
		return ""
	}
	require.Empty(t, req.Header.Get("Authorization"))
	return req.Header.Get("X-Key")
}

func TestChangeReachesTheOtherInstance(t *testing.T) {
	in := peopletest.New(t)
	_, here := in.Accounts("docs:1")
	_, there := in.Another(t).Accounts("docs:1")
	require.Empty(t, sent(t, there.Of("ada")))
	require.NoError(t, here.Of("ada").PutSecret(t.Context(), "first"))
	require.Equal(t, []string{"first", ""}, []string{sent(t, there.Of("ada")), sent(t, there.Of("bob"))})

	require.NoError(t, here.Of("ada").PutSecret(t.Context(), "second"))
	in.Clock.Advance(fleet.CacheTTL)
	require.Equal(t, "second", sent(t, there.Of("ada")))
	require.NoError(t, here.Of("ada").Disconnect(t.Context()))
	in.Clock.Advance(fleet.CacheTTL)
	require.Empty(t, sent(t, there.Of("ada")))
}

func TestRecordThatIsMovedInTheStoreDoesNotOpen(t *testing.T) {
	in := peopletest.New(t)
	service, docs := in.Accounts("docs:1")
	_, wiki := in.Accounts("wiki:1")
	require.NoError(t, docs.Of("ada").PutSecret(t.Context(), "hush"))
	stored, err := service.Store.All(t.Context(), callerdata.Credentials, "ada")
	require.NoError(t, err)
	for _, ref := range []callerdata.Ref{{Caller: "bob", Name: "docs:1"}, {Caller: "ada", Name: "wiki:1"}} {
		ref.Kind = callerdata.Credentials
		_, err := service.Store.Swap(t.Context(), ref, callerdata.Change{Next: stored[0]["docs:1"]})
		require.NoError(t, err)
	}
	require.Empty(t, sent(t, docs.Of("bob"))+sent(t, wiki.Of("ada")))
	_, unreadable, err := service.Reseal(t.Context())
	require.NoError(t, err)
	require.Len(t, unreadable, 2)
}

func TestRestoreLeavesADisconnectedAccountUnlessItOverwrites(t *testing.T) {
	service, docs := peopletest.New(t).Accounts("docs:1")
	require.NoError(t, docs.Of("ada").PutSecret(t.Context(), "hush"))
	backup, err := service.Export(t.Context())
	require.NoError(t, err)
	require.NoError(t, docs.Of("ada").Disconnect(t.Context()))
	for i, want := range []string{"", "hush"} {
		restored, err := service.Restore(t.Context(), backup[0], i == 1)
		require.NoError(t, err)
		require.Equal(t, i == 1, restored)
		require.Equal(t, want, sent(t, docs.Of("ada")))
	}
}

func TestSecretThatNoHeaderCanCarryIsRefused(t *testing.T) {
	_, docs := peopletest.New(t).Accounts("docs:1")
	for _, bad := range []string{" ", "a\nb", "clé", strings.Repeat("x", 8193)} {
		require.ErrorIs(t, docs.Of("ada").PutSecret(t.Context(), bad), percaller.ErrBadSecret)
	}
}
