package connect

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/testing/layertest"
	"example.com/breakwater/internal/testing/peopletest"
	"example.com/breakwater/internal/upstream/registry"
)

const notConnected = "needs_sign_in, executed: no"

// withAccount returns a modern call to an upstream that takes each caller's own account.
func withAccount(t *testing.T) call.Call {
	_, accounts := peopletest.New(t).Accounts("docs:1")
	c := layertest.New(t, "docs").Modern("docs")
	c.Upstream.CredentialMode, c.Client.Route.Base = "per_caller", peopletest.PublicURL
	c.Upstream.Credential = &registry.Credential{Account: accounts.Of(c.Client.Caller.Name)}
	return c
}

func serve(t *testing.T, c call.Call) *layertest.Reply {
	return layertest.Serve(t, Layer{Next: &layertest.Next{}}, c)
}

func TestCallGoesOnOnlyWithAnAccount(t *testing.T) {
	c := layertest.Tool(withAccount(t), "write")
	reply := serve(t, c)
	require.Equal(t, notConnected, reply.Outcome())
	require.Equal(t, peopletest.PublicURL+"/account?connect=docs&for="+call.LinkOwner("alice"), reply.Failure().URL)
	require.NoError(t, c.Upstream.Credential.Account.PutSecret(t.Context(), "hush"))
	require.Equal(t, "result", serve(t, c).Outcome())

	c.Client.Caller = caller.Named(session.Anonymous)
	require.Equal(t, "denied, executed: no", serve(t, c).Outcome())
}

func TestOnlyAClientThatDeclaresURLsIsAskedToOpenOne(t *testing.T) {
	c := withAccount(t)
	for elicitation, asked := range map[string]bool{`{}`: false, `{"form":{}}`: false, `{"url":{}}`: true} {
		params := `{"name":"write","_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":` + elicitation + `}}}`
		m, err := wire.Decode(wire.NewRequest("1", wire.CallTool, params).Raw)
		require.NoError(t, err)
		require.Equal(t, asked, serve(t, c.With(m.Messages[0])).Failure().Elicit != nil, elicitation)
	}
}
