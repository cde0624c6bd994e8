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

// The gateway's own requests declare elicitation and sampling, because some servers list
// the tools that use them only to such clients. The gateway declines any question.
const (
	ownInfo         = `{"name":"breakwater","version":"1"}`
	ownCapabilities = `{"elicitation":{},"sampling":{}}`
)

// Handshake is an upstream's answer to initialize or server/discover.
type Handshake struct {
	Session
	// Result is JSON text.
	Result string
}

// Offers reports whether the upstream has the capability.
func (h Handshake) Offers(capability string) bool {
	return gjson.Get(h.Result, "capabilities."+capability).IsObject()
}

// Server returns what the upstream calls itself.
func (h Handshake) Server() (name, version string) {
	info := gjson.Get(h.Result, "_meta."+gjson.Escape(mcp.MetaKeyServerInfo))
	if !info.Exists() {
		info = gjson.Get(h.Result, "serverInfo")
	}
	short := func(key string) string { return fmt.Sprintf("%.100s", info.Get(key).Str) }
	return short("name"), short("version")
}

// Connect makes the handshake of the upstream's era, which it detects unless a
// revision is pinned. A 5xx for server/discover says nothing about the era, but some
// legacy servers answer so for any method that they lack. With after5xx set, Connect
// then tries initialize too.
//
// With an error, the handshake may hold a session that is half open.
func (c Client) Connect(ctx context.Context, pinned wire.Version, after5xx bool) (Handshake, error) {
	if pinned == "" || pinned.Modern() {
		handshake, err := c.Discover(ctx)
		e := AsError(err)
		if e == nil || pinned != "" {
			return handshake, err
		}
		mayBeLegacy := IsRejection(e) || e.Fault == Malformed || after5xx && e.Fault == ServerError && e.Transient()
		if !mayBeLegacy {
			return handshake, err
		}
	}
	version := cmp.Or(pinned, wire.LatestLegacy)
	return c.Initialize(ctx, fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`, version, ownCapabilities, ownInfo))
}

// IsRejection reports whether a server turned a request down in a way that suggests it does not know the method or the era.
func IsRejection(err error) bool {
	e := AsError(err)
	return e != nil && (e.Fault == Rejected || e.Fault == WrongAddress)
}

// Discover sends server/discover. An upstream that does not speak the modern era gets a Rejected error.
func (c Client) Discover(ctx context.Context) (Handshake, error) {
	session := Session{Version: wire.LatestModern}
	answer, err := c.Call(ctx, session, wire.Discover, "{}")
	if err != nil {
		return Handshake{}, err
	}
	versions := gjson.Get(answer.Result(), "supportedVersions").Array()
	if !slices.ContainsFunc(versions, func(v gjson.Result) bool { return wire.Version(v.Str) == session.Version }) {
		return Handshake{}, &Error{Fault: Rejected, Description: "does not speak revision " + string(session.Version)}
	}
	return Handshake{session, answer.Result()}, nil
}

// Initialize opens a legacy session with the given initialize parameters. With an
// error, the handshake may hold a session that is half open.
func (c Client) Initialize(ctx context.Context, params string) (Handshake, error) {
	answer, id, err := c.call(ctx, Session{}, wire.Initialize, params)
	if err != nil {
		return Handshake{}, err
	}
	if answer.Failed {
		return Handshake{}, &Error{Fault: Rejected, Body: answer, Description: fmt.Sprintf("refused to open a session, saying %.200q", answer.ErrorText())}
	}
	handshake := Handshake{Session{ID: id, Version: answer.ResultVersion()}, answer.Result()}
	if handshake.Version == "" || handshake.Version.Modern() || strings.ContainsFunc(string(handshake.Version), func(c rune) bool { return c < ' ' }) {
		return Handshake{Session: Session{ID: id}}, malformed("answered initialize without a revision that has sessions")
	}
	_, err = c.Post(ctx, Request{Message: wire.NewNotification(wire.Initialized, ""), Session: handshake.Session})
	return handshake, err
}

// ownMeta is what each of the gateway's own modern requests carries.
func ownMeta(version wire.Version) string {
	return fmt.Sprintf(`{%q:%q,%q:%s,%q:%s}`,
		mcp.MetaKeyProtocolVersion, version, mcp.MetaKeyClientInfo, ownInfo, mcp.MetaKeyClientCapabilities, ownCapabilities)
}
