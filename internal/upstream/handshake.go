package upstream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// The gateway's own requests say that it can be asked, since some servers list
// the tools that ask only to such clients. It calls none, and declines any question.
const (
	ownInfo         = `{"name":"breakwater","version":"1"}`
	ownCapabilities = `{"elicitation":{},"sampling":{}}`
)

// Greeting is an upstream's answer to initialize or server/discover.
type Greeting struct {
	Session
	// Result is JSON text.
	Result string
}

// Offers reports whether the upstream has the capability.
func (g Greeting) Offers(capability string) bool {
	return gjson.Get(g.Result, "capabilities."+capability).IsObject()
}

// Server returns what the upstream calls itself.
func (g Greeting) Server() (name, version string) {
	info := gjson.Get(g.Result, "_meta."+gjson.Escape(mcp.MetaKeyServerInfo))
	if !info.Exists() {
		info = gjson.Get(g.Result, "serverInfo")
	}
	short := func(key string) string { return fmt.Sprintf("%.100s", info.Get(key).Str) }
	return short("name"), short("version")
}

// Greet opens the exchange in the upstream's own era, which it finds out unless
// a revision is pinned. A server that answers discovery with a 5xx has said
// nothing about its era; persist tries initialize on it all the same, as some
// legacy servers answer so for any method that they lack.
//
// With an error, the greeting may hold a session that is half open.
func (c *Client) Greet(ctx context.Context, pinned wire.Version, persist bool) (Greeting, error) {
	if pinned == "" || pinned.Modern() {
		greeting, err := c.Discover(ctx)
		e := AsError(err)
		if e == nil || pinned != "" {
			return greeting, err
		}
		if legacy := []Fault{Rejected, WrongAddress, Garbage}; !slices.Contains(legacy, e.Fault) && (!persist || e.Fault != ServerError || !e.Transient()) {
			return greeting, err
		}
	}
	version := cmp.Or(pinned, wire.LatestLegacy)
	return c.Handshake(ctx, fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`, version, ownCapabilities, ownInfo))
}

// TurnedAway reports whether the error of a greeting may only mean that the upstream is of the other era.
func TurnedAway(err error) bool {
	e := AsError(err)
	return e != nil && (e.Fault == Rejected || e.Fault == WrongAddress)
}

// Discover greets a modern upstream. One that does not speak that era is Rejected.
func (c *Client) Discover(ctx context.Context) (Greeting, error) {
	side := Session{Version: wire.LatestModern}
	answer, err := c.Ask(ctx, side, wire.Discover, "{}")
	if err != nil {
		return Greeting{}, err
	}
	versions := gjson.Get(answer.Result(), "supportedVersions").Array()
	if !slices.ContainsFunc(versions, func(v gjson.Result) bool { return wire.Version(v.Str) == side.Version }) {
		return Greeting{}, &Error{Fault: Rejected, What: "does not speak revision " + string(side.Version)}
	}
	return Greeting{side, answer.Result()}, nil
}

// Handshake opens a legacy session with the given initialize parameters. With an
// error, the greeting may hold a session that is half open.
func (c *Client) Handshake(ctx context.Context, params string) (Greeting, error) {
	answer, id, err := c.ask(ctx, Session{}, wire.Initialize, params)
	if err != nil {
		return Greeting{}, err
	}
	if answer.Failed {
		return Greeting{}, &Error{Fault: Rejected, Refusal: answer, What: fmt.Sprintf("refused to open a session, saying %.200q", answer.ErrorText())}
	}
	greeting := Greeting{Session{ID: id, Version: answer.ResultVersion()}, answer.Result()}
	if greeting.Version == "" || greeting.Version.Modern() || strings.ContainsFunc(string(greeting.Version), func(c rune) bool { return c < ' ' }) {
		return Greeting{Session: Session{ID: id}}, garbage("answered initialize without a revision that has sessions")
	}
	_, err = c.Post(ctx, Request{Message: wire.NewNotification(wire.Initialized, ""), Session: greeting.Session})
	return greeting, err
}

// ownMeta is what each of the gateway's own modern requests carries.
func ownMeta(version wire.Version) string {
	return fmt.Sprintf(`{%q:%q,%q:%s,%q:%s}`,
		mcp.MetaKeyProtocolVersion, version, mcp.MetaKeyClientInfo, ownInfo, mcp.MetaKeyClientCapabilities, ownCapabilities)
}
