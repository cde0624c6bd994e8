package upstream

import (
	"context"
	"fmt"
	"net/http"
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

// NeedsAffinity is the advice for an upstream that loses its sessions all the time.
const NeedsAffinity = "if it is several servers behind one address, it needs affinity: list them under replicas, or set resolve_replicas"

// Handshake is an upstream's answer to initialize or server/discover.
type Handshake struct {
	Session
	// Result is JSON text.
	Result string
	// StartedProcess is set if the upstream is a bridge that runs a process for each session.
	StartedProcess bool
}

// Offers reports whether the upstream has the capability.
func (h Handshake) Offers(capability string) bool {
	declared := gjson.Get(h.Result, "capabilities."+capability)
	return declared.Type == gjson.JSON || declared.Type == gjson.True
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

// IsRejection reports whether a server turned a request down in a way that suggests it does not know the method or the era.
func IsRejection(err error) bool {
	return hasFault(err, Rejected) || hasFault(err, WrongAddress)
}

// Discover sends server/discover. An upstream that does not speak the modern era gets a Rejected error.
func (c Client) Discover(ctx context.Context) (Handshake, error) {
	session := Session{Version: wire.LatestModern}
	answer, res, err := c.call(ctx, session, wire.Discover, "{}")
	if err != nil {
		return Handshake{}, err
	}
	versions := gjson.Get(answer.Result(), "supportedVersions").Array()
	if !slices.ContainsFunc(versions, func(v gjson.Result) bool { return wire.Version(v.Str) == session.Version }) {
		return Handshake{}, &Error{Fault: Rejected, Description: "does not speak revision " + string(session.Version)}
	}
	return Handshake{Session: session, Result: answer.Result(), StartedProcess: res.startedProcess()}, nil
}

// Initialize opens a legacy session with the given initialize parameters. With an
// error, the handshake may hold a session that is half open.
func (c Client) Initialize(ctx context.Context, params string) (Handshake, error) {
	answer, res, err := c.call(ctx, Session{}, wire.Initialize, params)
	if err != nil {
		return Handshake{}, err
	}
	if answer.Failed {
		return Handshake{}, RefusedSession(answer)
	}
	handshake := Handshake{Session: res.Session(), Result: answer.Result(), StartedProcess: res.startedProcess()}
	version := answer.ResultVersion()
	fitsHeader := !strings.ContainsFunc(string(version), func(c rune) bool { return c < ' ' })
	if version == "" || version.Modern() || !fitsHeader {
		return Handshake{Session: handshake.Session}, malformed("answered initialize without a revision that has sessions")
	}
	handshake.Version = version
	_, err = c.Post(ctx, Request{Message: wire.NewNotification(wire.Initialized, ""), Session: handshake.Session, CookieJar: &handshake.Session})
	if refusal := RefusalOf(err); handshake.ID != "" && refusal.Status() == http.StatusNotFound {
		forgotten := *AsError(err)
		forgotten.Description, forgotten.ForgotSession = "did not know the session that it had just opened ("+NeedsAffinity+")", true
		err = &forgotten
	}
	return handshake, err
}

// RefusedSession returns the error for an upstream that has answered initialize with a JSON-RPC error.
func RefusedSession(answer wire.Message) *Error {
	return &Error{Fault: Rejected, Body: answer, Description: fmt.Sprintf("refused to open a session, saying %.200q", answer.ErrorText())}
}

// ownMeta is what each of the gateway's own modern requests carries.
func ownMeta(version wire.Version) string {
	return fmt.Sprintf(`{%q:%q,%q:%s,%q:%s}`,
		mcp.MetaKeyProtocolVersion, version, mcp.MetaKeyClientInfo, ownInfo, mcp.MetaKeyClientCapabilities, ownCapabilities)
}
