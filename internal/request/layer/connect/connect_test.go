package connect

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/peopletest"
	"example.com/breakwater/internal/upstream/registry"
)

// withAccount returns a modern call to an upstream that takes each caller's own account.
func withAccount(t *testing.T) call.Call {
	_, accounts := peopletest.New(t).Accounts("docs:1")
	var c call.Call // the accounts are in Redis, so the rest of the test runs outside the bubble
	synctest.Test(t, func(t *testing.T) { c = layertest.New(t, "docs").Modern("docs") })
	c.Upstream.CredentialMode, c.Client.Route.Base = "per_caller", peopletest.PublicURL
	c.Upstream.Credential = &registry.Credential{Account: accounts.Of(c.Client.Caller.Name)}
	return c
}

// failureOf has the layer serve a call. It returns nil if the call has gone on.
func failureOf(t *testing.T, c call.Call) *call.Failure {
	var failure *call.Failure
	if err := (Layer{Next: &layertest.Next{}}).Serve(t.Context(), new(layertest.Reply), c); err != nil {
		require.ErrorAs(t, err, &failure)
		require.Equal(t, call.ExecutedNo, failure.Executed)
	}
	return failure
}

func TestCallGoesOnOnlyWithAnAccount(t *testing.T) {
	c := layertest.Tool(withAccount(t), "write")
	failure := failureOf(t, c)
	require.Equal(t, reason.NeedsSignIn, failure.Reason)
	require.Equal(t, peopletest.PublicURL+"/account?connect=docs&for="+call.LinkOwner("alice"), failure.URL)
	require.NoError(t, c.Upstream.Credential.Account.PutSecret(t.Context(), "hush"))
	require.Nil(t, failureOf(t, c))

	c.Client.Caller = caller.Named(session.Anonymous)
	require.Equal(t, reason.Denied, failureOf(t, c).Reason)
}

func TestOnlyAClientThatDeclaresURLsIsAskedToOpenOne(t *testing.T) {
	c := withAccount(t)
	for elicitation, asked := range map[string]bool{`{}`: false, `{"form":{}}`: false, `{"url":{}}`: true} {
		params := `{"name":"write","_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":` + elicitation + `}}}`
		m, err := wire.Decode(wire.NewRequest("1", wire.CallTool, params).Raw)
		require.NoError(t, err)
		require.Equal(t, asked, failureOf(t, c.With(m.Messages[0])).Elicit != nil, elicitation)
	}
}
