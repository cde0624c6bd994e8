// Package era rewrites messages from one era of the protocol for the other. Its
// functions are pure, and leave alone every byte that both eras read alike.
package era

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
)

// The paths of the modern era's own fields, below params or result.
var (
	metaVersion      = meta(mcp.MetaKeyProtocolVersion)
	metaClient       = meta(mcp.MetaKeyClientInfo)
	metaCapabilities = meta(mcp.MetaKeyClientCapabilities)
	metaLevel        = meta(mcp.MetaKeyLogLevel)
	metaServer       = meta(mcp.MetaKeyServerInfo)
	metaSubscription = meta(mcp.MetaKeySubscriptionID)
)

const metaProgress = "_meta.progressToken"

func meta(key string) string { return "_meta." + gjson.Escape(key) }

// set is sjson for paths that are constants, and so cannot fail.
func set(object, path, value string) string {
	out, _ := sjson.SetRaw(object, path, value)
	return out
}

// only returns those of an object's members that are objects and have one of the keys.
func only(object gjson.Result, keys ...string) string {
	kept := "{}"
	for _, key := range keys {
		if member := object.Get(key); member.IsObject() {
			kept = set(kept, key, member.Raw)
		}
	}
	return kept
}

// served returns the capabilities of a greeting that hold in both eras. Tasks and extensions differ between them.
func served(greeting string) string {
	return only(gjson.Get(greeting, "capabilities"), "tools", "prompts", "resources", "completions", "logging", "experimental")
}

func withInstructions(result, greeting string) string {
	if instructions := gjson.Get(greeting, "instructions"); instructions.Type == gjson.String {
		return set(result, "instructions", instructions.Raw)
	}
	return result
}

// IsModern tells the result of server/discover from that of initialize.
func IsModern(greeting string) bool { return gjson.Get(greeting, "supportedVersions").Exists() }

// InitializeResult returns the result of initialize for a server's greeting of either era, and the revision that it settles on.
func InitializeResult(greeting string, asked wire.Version) (result string, version wire.Version) {
	if version = wire.LatestLegacy; asked.Legacy() {
		version = asked
	}
	if !IsModern(greeting) {
		version = min(version, cmp.Or(wire.Version(gjson.Get(greeting, "protocolVersion").Str), version))
		return set(greeting, "protocolVersion", wire.Quote(string(version))), version
	}
	server := cmp.Or(gjson.Get(greeting, metaServer).Raw, `{"name":"unnamed","version":"0"}`)
	return withInstructions(`{"protocolVersion":"`+string(version)+`","capabilities":`+served(greeting)+`,"serverInfo":`+server+`}`, greeting), version
}

// DiscoverResult returns the result of server/discover for a server's greeting of either era.
func DiscoverResult(greeting string) string {
	if IsModern(greeting) {
		return greeting
	}
	result := `{"supportedVersions":["` + string(wire.LatestModern) + `"],"capabilities":` + served(greeting) + `}`
	if server := gjson.Get(greeting, "serverInfo"); server.IsObject() {
		result = set(result, metaServer, server.Raw)
	}
	return withInstructions(result, greeting)
}

// levels are the log levels, from the least severe up.
var levels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// LowestLevel lets every log message through.
const LowestLevel = "debug"

// ValidLevel reports whether there is such a log level.
func ValidLevel(level string) bool { return slices.Contains(levels, level) }

// Filter says which notifications a subscription carries.
type Filter struct {
	// Lists holds capabilities, such as "tools".
	Lists []string
	URIs  []string
}

// Lists returns the capabilities that have listings.
func Lists() []string { return []string{"tools", "prompts", "resources"} }

// FilterOf reads the filter of a subscriptions/listen request.
func FilterOf(listen wire.Message) (f Filter) {
	asked := listen.Get("params.notifications")
	f.Lists = slices.DeleteFunc(Lists(), func(list string) bool { return asked.Get(list+"ListChanged").Type != gjson.True })
	for _, uri := range asked.Get("resourceSubscriptions").Array() {
		f.URIs = append(f.URIs, uri.Str)
	}
	return f
}

// Params returns the parameters of a request for the filter, which are also those of its acknowledgement.
func (f Filter) Params() string {
	var members, uris []string
	for _, list := range f.Lists {
		members = append(members, `"`+list+`ListChanged":true`)
	}
	for _, uri := range f.URIs {
		uris = append(uris, wire.Quote(uri))
	}
	if uris != nil {
		members = append(members, `"resourceSubscriptions":[`+strings.Join(uris, ",")+`]`)
	}
	return `{"notifications":{` + strings.Join(members, ",") + `}}`
}

// Subscribed marks a notification as one of the subscription with that id.
func Subscribed(m wire.Message, id wire.ID) wire.Message {
	return m.With("params."+metaSubscription, string(id))
}

// Unsubscribed takes that mark off.
func Unsubscribed(m wire.Message) wire.Message {
	return withoutEmptyMeta(m.Without("params."+metaSubscription), "params")
}

func withoutEmptyMeta(m wire.Message, below string) wire.Message {
	if meta := m.Get(below + "._meta"); meta.IsObject() && len(meta.Map()) == 0 {
		return m.Without(below + "._meta")
	}
	return m
}

// WithoutTasks keeps a request of either era from starting a task that its client could not ask about.
func WithoutTasks(m wire.Message) wire.Message {
	if !strings.Contains(m.Params, `"task"`) && !strings.Contains(m.Params, `/tasks"`) {
		return m
	}
	return m.Without("params.task", "params."+metaCapabilities+".extensions."+gjson.Escape("io.modelcontextprotocol/tasks"))
}

// CanBeAsked reports whether the parameters of initialize are those of a client that takes questions.
func CanBeAsked(hello string) bool {
	return only(gjson.Get(hello, "capabilities"), "elicitation", "sampling", "roots") != NoCapabilities
}
