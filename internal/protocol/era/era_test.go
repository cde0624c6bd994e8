package era

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/wire"
)

// fragile is a JSON member that would change if it were decoded and encoded again.
const fragile = `"x-unknown": {"z":9007199254740993, "a":[1.10,1E+2,-0.0,"\u00e9<\/>"]}`

// The _meta keys of the modern era, as JSON strings.
const (
	versionKey      = `"io.modelcontextprotocol/protocolVersion"`
	capabilitiesKey = `"io.modelcontextprotocol/clientCapabilities"`
	clientKey       = `"io.modelcontextprotocol/clientInfo"`
	levelKey        = `"io.modelcontextprotocol/logLevel"`
	serverKey       = `"io.modelcontextprotocol/serverInfo"`
	subscriptionKey = `"io.modelcontextprotocol/subscriptionId"`
)

// requestID does not fit in a float64.
const requestID = "9007199254740993"

// request returns a client's request as the gateway decodes it.
func request(t *testing.T, method wire.Method, params string) wire.Message {
	t.Helper()
	body, err := wire.Decode(wire.NewRequest(requestID, method, params).Raw)
	require.NoError(t, err)
	return body.Messages[0]
}

// response returns the text of a response with the given members after its id.
func response(id, members string) string { return `{"jsonrpc":"2.0","id":` + id + `,` + members + `}` }

// upstreamAnswer returns a response under an id that is not the client's.
func upstreamAnswer(members string) wire.Message {
	return wire.Inspect([]byte(response(`"other"`, members)))
}

func TestInitializeResult(t *testing.T) {
	legacy := func(version string) string { return `{"protocolVersion":"` + version + `",` + fragile + `}` }
	for name, c := range map[string]struct {
		handshake, want    string
		asked, wantVersion wire.Version
	}{
		"the client is older":         {handshake: legacy("2025-11-25"), asked: "2025-03-26", want: legacy("2025-03-26"), wantVersion: "2025-03-26"},
		"the server is older":         {handshake: legacy("2025-06-18"), asked: "2025-11-25", want: legacy("2025-06-18"), wantVersion: "2025-06-18"},
		"an unknown version is asked": {handshake: legacy("2025-11-25"), asked: "1999-01-01", want: legacy("2025-11-25"), wantVersion: "2025-11-25"},
		"a modern version is asked":   {handshake: legacy("2025-11-25"), asked: "2026-07-28", want: legacy("2025-11-25"), wantVersion: "2025-11-25"},
		"the server names no version": {handshake: `{}`, asked: "2025-06-18", want: `{"protocolVersion":"2025-06-18"}`, wantVersion: "2025-06-18"},
		"a modern server": {
			handshake: `{"supportedVersions":["2026-07-28"],"capabilities":{"extensions":{},"tools":{` + fragile + `},"logging":true},` +
				`"instructions":"caf\u00e9","_meta":{` + serverKey + `:{"name":"docs"}}}`,
			asked: "2025-06-18", wantVersion: "2025-06-18",
			want: `{"protocolVersion":"2025-06-18","capabilities":{"tools":{` + fragile + `}},"serverInfo":{"name":"docs"},"instructions":"caf\u00e9"}`,
		},
		"a modern server without a name": {
			handshake: `{"supportedVersions":[],"instructions":null}`, asked: "2025-11-25", wantVersion: "2025-11-25",
			want: `{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"unnamed","version":"0"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, version := InitializeResult(c.handshake, c.asked)
			require.Equal(t, c.want, result)
			require.Equal(t, c.wantVersion, version)
			require.False(t, IsModern(result))
		})
	}
}

func TestDiscoverResult(t *testing.T) {
	modern := `{"supportedVersions":["2027-01-01"],"capabilities":{"extensions":{}},` + fragile + `}`
	for name, c := range map[string]struct{ handshake, want string }{
		"a modern result is unchanged": {modern, modern},
		"an empty legacy result":       {`{}`, `{"supportedVersions":["2026-07-28"],"capabilities":{}}`},
		"a full legacy result": {
			`{"protocolVersion":"2025-11-25","capabilities":{"tasks":{},"resources":{"subscribe":true}},"serverInfo":{` + fragile + `},"instructions":"hi"}`,
			`{"supportedVersions":["2026-07-28"],"capabilities":{"resources":{"subscribe":true}},"_meta":{` + serverKey + `:{` + fragile + `}},"instructions":"hi"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.want, DiscoverResult(c.handshake))
			require.True(t, IsModern(c.want))
		})
	}
}

func TestFilterIsReadAndWritten(t *testing.T) {
	for _, c := range []struct {
		asked, written string
		want           Filter
	}{
		{`{}`, `{}`, Filter{Lists: []string{}}},
		{`{"promptsListChanged":false,"toolsListChanged":"true","rootsListChanged":true}`, `{}`, Filter{Lists: []string{}}},
		{
			`{"resourceSubscriptions":["a:\"1\"","b:2"],"resourcesListChanged":true,"toolsListChanged":true}`,
			`{"toolsListChanged":true,"resourcesListChanged":true,"resourceSubscriptions":["a:\"1\"","b:2"]}`,
			Filter{Lists: []string{"tools", "resources"}, URIs: []string{`a:"1"`, "b:2"}},
		},
	} {
		filter := FilterOf(request(t, wire.Listen, `{"notifications":`+c.asked+`}`))
		require.Equal(t, c.want, filter, c.asked)
		require.Equal(t, `{"notifications":`+c.written+`}`, filter.Params())
	}
}

func TestSubscriptionIDIsAddedAndRemoved(t *testing.T) {
	id := subscriptionKey + `:` + requestID
	for params, want := range map[string]string{
		`{` + fragile + `}`:           `{` + fragile + `,"_meta":{` + id + `}}`,
		`{"_meta":{` + fragile + `}}`: `{"_meta":{` + fragile + `,` + id + `}}`,
	} {
		notification := wire.NewNotification(wire.Updated, params)
		subscribed := Subscribed(notification, requestID)
		require.Equal(t, want, subscribed.Params)
		require.Equal(t, string(notification.Raw), string(Unsubscribed(subscribed).Raw))
	}
}

func TestWithoutTasks(t *testing.T) {
	withExtensions := func(members string) string {
		return `{"_meta":{` + capabilitiesKey + `:{"extensions":{` + members + `}}}}`
	}
	for name, c := range map[string]struct{ params, want string }{
		"no task":                 {`{` + fragile + `}`, `{` + fragile + `}`},
		"a legacy task":           {`{"task":{"ttl":1},` + fragile + `}`, `{` + fragile + `}`},
		"an argument called task": {`{"arguments":{"task":1}}`, `{"arguments":{"task":1}}`},
		"the modern extension":    {withExtensions(`"io.modelcontextprotocol/tasks":{},"other":{}`), withExtensions(`"other":{}`)},
	} {
		require.Equal(t, c.want, WithoutTasks(request(t, wire.CallTool, c.params)).Params, name)
	}
}

func TestCanBeAsked(t *testing.T) {
	for capabilities, want := range map[string]bool{
		`{}`: false, `{"experimental":{}}`: false, `{"roots":null}`: false,
		`{"elicitation":{}}`: true, `{"sampling":{}}`: true, `{"roots":{"listChanged":true}}`: true,
	} {
		require.Equal(t, want, CanBeAsked(`{"capabilities":`+capabilities+`}`), capabilities)
	}
}
