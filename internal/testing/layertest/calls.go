package layertest

import (
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// All is the route /mcp. Any other route is the name in /mcp/{name}.
const All = ""

// Hello is the initialize parameters of a legacy client that can answer questions.
const Hello = `{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"name":"test","version":"1"}}`

// CanAnswer is the _meta member of a modern request whose client can answer questions.
const CanAnswer = `"_meta":{"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`

// Question is a legacy upstream's question, with the id 7.
const Question = `{"jsonrpc":"2.0","id":7,"method":"elicitation/create","params":{"message":"Sure?"}}`

// Caller returns a caller with rules such as "docs/*". A rule that begins with "!" denies. Without rules, the caller may use everything.
func (in *Instance) Caller(name session.Caller, rules ...string) *caller.Caller {
	anonymous, err := in.callers.Identify(in.t.Context(), "")
	require.NoError(in.t, err)
	named := *anonymous
	named.Name, named.Rules = name, config.Rules{}
	if len(rules) == 0 {
		named.Rules = config.Everything()
	}
	for _, rule := range rules {
		rule, denies := strings.CutPrefix(rule, "!")
		upstreams, tools, _ := strings.Cut(rule, "/")
		if denies {
			named.Deny = append(named.Deny, config.Pattern{Upstream: upstreams, Tool: tools})
		} else {
			named.Allow = append(named.Allow, config.Pattern{Upstream: upstreams, Tool: tools})
		}
	}
	return &named
}

// ChangeRules makes every caller so far outdated, as a reload of the config does.
func (in *Instance) ChangeRules() { in.callers.Apply(config.Access{Configured: true}) }

// Legacy returns the call of a legacy client that has no session, as the resolve layer leaves it, but without a message.
// The caller is "alice", who may use everything.
func (in *Instance) Legacy(route string) call.Call {
	c := call.Call{Header: http.Header{}, Client: call.Client{Caller: in.Caller("alice"), Route: call.Route{Upstream: route}}}
	return c.To(in.Registry.Find(route))
}

// Modern is Legacy for a modern client.
func (in *Instance) Modern(route string) call.Call {
	c := in.Legacy(route)
	c.Client.Era, c.Upstream.Era = call.Modern, call.Modern
	return c
}

// Unopened is Legacy with a client session that has no upstream session yet.
func (in *Instance) Unopened(route string) call.Call {
	return in.Open(in.Legacy(route), upstream.Session{})
}

// Connected is Legacy with a session on /mcp/{name} that the upstream knows. That upstream session is attached.
// The server has then received initialize and notifications/initialized.
func (in *Instance) Connected(name string) call.Call {
	handshake, err := in.Legacy(name).Upstream.Client().Initialize(in.t.Context(), Hello)
	require.NoError(in.t, err)
	return in.Sessions.Attach(in.t.Context(), in.Open(in.Legacy(name), handshake.Session))
}

// Open gives a legacy call a new session, in front of the given upstream session.
func (in *Instance) Open(c call.Call, behind upstream.Session) call.Call {
	id, err := in.Sessions.Open(in.t.Context(), Request(c, wire.Initialize, Hello), wire.LatestLegacy, behind)
	require.NoError(in.t, err)
	return in.withSession(c, id)
}

// Adopt returns a call that was made for another instance as this instance would resolve it. No upstream session is attached.
func (in *Instance) Adopt(c call.Call) call.Call {
	if c.Upstream.Upstream != nil {
		c = c.To(in.Upstream(c.Upstream.Name))
	}
	if c.Client.Session != nil {
		c = in.withSession(c, c.Client.Session.ID())
	}
	return c
}

func (in *Instance) withSession(c call.Call, id session.ID) call.Call {
	reads := in.Registry.Reads()
	defer reads.Send(in.t.Context())
	c.Client.Session = in.Sessions.Find(c, id, reads)
	return WithHeader(c, mcp.HeaderSessionID, string(id))
}

// WithHeader returns the call with one more header. An empty value removes the header.
func WithHeader(c call.Call, name, value string) call.Call {
	c.Header = c.Header.Clone()
	c.Header.Del(name)
	if value != "" {
		c.Header.Set(name, value)
	}
	return c
}

// Message decodes a client's message.
func Message(text string) wire.Message {
	body, err := wire.Decode([]byte(text))
	if err != nil {
		panic("not a valid message: " + text + ": " + err.Error())
	}
	return body.Messages[0]
}

// Request returns the call with a request whose id is 1. In the modern era it also gets its _meta and its headers.
func Request(c call.Call, method wire.Method, params string) call.Call {
	m := wire.NewRequest("1", method, params)
	if c.Client.Era == call.Legacy {
		return c.With(Message(string(m.Raw)))
	}
	m = m.With("params._meta."+gjson.Escape(mcp.MetaKeyProtocolVersion), wire.Quote(string(wire.LatestModern)))
	if path := "params._meta." + gjson.Escape(mcp.MetaKeyClientCapabilities); !m.Get(path).Exists() {
		m = m.With(path, "{}")
	}
	c = c.With(Message(string(m.Raw)))
	c = WithHeader(c, mcp.HeaderProtocolVersion, string(wire.LatestModern))
	c = WithHeader(c, mcp.HeaderMethod, string(method))
	return WithHeader(c, mcp.HeaderName, c.Message.Name)
}

// Tool is Request for the call of a tool.
func Tool(c call.Call, name string) call.Call {
	return Request(c, wire.CallTool, wire.Object("name", name))
}

// Notification returns the call with a notification.
func Notification(c call.Call, method wire.Method, params string) call.Call {
	return c.With(Message(string(wire.NewNotification(method, params).Raw)))
}

// Cancellation returns the call with the notification that cancels the request of Request and Tool.
func Cancellation(c call.Call) call.Call { return Notification(c, wire.Cancelled, `{"requestId":1}`) }

// Answer returns the call with the client's answer to a question.
func Answer(c call.Call, question wire.ID) call.Call {
	return c.With(wire.NewResult(question, `{"action":"accept"}`))
}
