package wire

import (
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// Version is a revision of the MCP specification, such as "2025-11-25".
type Version string

// Revisions at which the gateway's own behaviour changes.
const (
	// BatchVersion is the only revision that has JSON-RPC batches.
	BatchVersion Version = mcp.ProtocolVersion20250326
	// LatestLegacy is the last revision with sessions, and the first whose
	// clients expect events that carry an id and no message.
	LatestLegacy Version = mcp.ProtocolVersion20251125
	// LatestModern is the newest revision without sessions.
	LatestModern Version = mcp.ProtocolVersion20260728
)

// Versions lists the revisions that run over streamable HTTP, oldest first.
func Versions() []Version {
	return []Version{BatchVersion, mcp.ProtocolVersion20250618, LatestLegacy, LatestModern}
}

// Older returns the revisions with sessions that came before v, newest first. Servers on streamable HTTP answer with any of them.
func (v Version) Older() []Version {
	all := []Version{LatestLegacy, mcp.ProtocolVersion20250618, BatchVersion, mcp.ProtocolVersion20241105}
	return slices.DeleteFunc(all, func(other Version) bool { return other >= v })
}

// Modern reports whether the revision has no sessions.
func (v Version) Modern() bool { return mcp.IsModernProtocol(string(v)) }

// Legacy reports whether v is a known revision that begins with initialize.
// An unknown one may be neither modern nor legacy.
func (v Version) Legacy() bool { return !v.Modern() && mcp.IsValidProtocolVersion(string(v)) }

// Method is a JSON-RPC method.
type Method string

// The methods that the gateway treats specially. All others pass through.
const (
	Initialize   = Method(mcp.MethodInitialize)
	Initialized  = Method(mcp.MethodNotificationInitialized)
	Discover     = Method(mcp.MethodServerDiscover)
	Ping         = Method(mcp.MethodPing)
	Cancelled    = Method(mcp.MethodNotificationCancelled)
	Listen       = Method(mcp.MethodSubscriptionsListen)
	SetLevel     = Method(mcp.MethodSetLogLevel)
	Subscribe    = Method(mcp.MethodResourcesSubscribe)
	Unsubscribe  = Method(mcp.MethodResourcesUnsubscribe)
	ListTools    = Method(mcp.MethodToolsList)
	CallTool     = Method(mcp.MethodToolsCall)
	GetPrompt    = Method(mcp.MethodPromptsGet)
	ReadResource = Method(mcp.MethodResourcesRead)
	Complete     = Method(mcp.MethodCompletionComplete)
	// TaskResult is not answered until its task has ended.
	TaskResult Method = "tasks/result"

	Progress     Method = "notifications/progress"
	Log          Method = "notifications/message"
	Updated      Method = "notifications/resources/updated"
	RootsChanged Method = "notifications/roots/list_changed"
	Acknowledged Method = "notifications/subscriptions/acknowledged"
)

// IsListing reports whether the method returns a page of a listing.
func (m Method) IsListing() bool { return strings.HasSuffix(string(m), "/list") }

// IsNotification reports whether the method names a notification. Some servers run other methods even without an id.
func (m Method) IsNotification() bool { return strings.HasPrefix(string(m), "notifications/") }

// IsHandshake reports whether the method is the first exchange of its era.
func (m Method) IsHandshake() bool { return m == Initialize || m == Discover }

// Resembles reports whether a server that ignores case and surrounding space would read the method as other.
func (m Method) Resembles(other Method) bool {
	return strings.EqualFold(strings.TrimSpace(string(m)), string(other))
}

// ListChanged returns the capability whose listings the notification is about, or "" for any other method.
func (m Method) ListChanged() string {
	if rest, ok := strings.CutSuffix(string(m), "/list_changed"); ok && m != RootsChanged {
		return strings.TrimPrefix(rest, "notifications/")
	}
	return ""
}

// Cacheable reports whether a modern result of the method says how it may be cached.
func (m Method) Cacheable() bool { return m.IsListing() || m == Discover || m == ReadResource }

// Repeatable reports whether running the method twice does no harm.
func (m Method) Repeatable() bool {
	return m.IsListing() || m.IsHandshake() || m == ReadResource || m == GetPrompt || m == Ping
}

// OnlyReads reports whether the method is one of the protocol's own that change nothing beyond the client's session.
func (m Method) OnlyReads() bool {
	return slices.Contains([]Method{
		"prompts/list", "resources/list", "resources/templates/list", GetPrompt, ReadResource, Complete, Subscribe, Unsubscribe, Listen, SetLevel,
	}, m)
}

// IsHousekeeping reports whether the method only sets up or looks after a connection or a task, and asks for no work.
func (m Method) IsHousekeeping() bool {
	return m.IsHandshake() || m.IsListing() || m.IsNotification() || m.NeedsTask() || slices.Contains([]Method{Ping, Listen, SetLevel, Subscribe, Unsubscribe}, m)
}

// nameKey returns the parameter that says what a request is about, if any.
func (m Method) nameKey() string {
	switch m {
	case CallTool, GetPrompt:
		return "name"
	case ReadResource, Subscribe, Unsubscribe:
		return "uri"
	default:
		return ""
	}
}
