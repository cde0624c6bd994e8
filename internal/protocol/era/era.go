// Package era translates messages between the legacy and the modern protocol versions.
// Its functions keep no state, and preserve every byte that means the same in both eras.
package era

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/protocol/wire"
)

// The paths of the modern era's own fields, below params or result.
var (
	metaCapabilities = meta(mcp.MetaKeyClientCapabilities)
	metaLevel        = meta(mcp.MetaKeyLogLevel)
	metaServer       = meta(mcp.MetaKeyServerInfo)
	metaSubscription = meta(mcp.MetaKeySubscriptionID)
)

// inParams and inMeta return the paths of a request's members for wire.Edit, and inResult those of an answer's.
func inParams(keys ...string) wire.Path { return append(wire.Path{"params"}, keys...) }
func inMeta(key string) wire.Path       { return inParams("_meta", key) }
func inResult(keys ...string) wire.Path { return append(wire.Path{"result"}, keys...) }

const metaProgress = "_meta.progressToken"

func meta(key string) string { return "_meta." + gjson.Escape(key) }

// set is sjson for paths that are constants, and so cannot fail.
func set(object, path, value string) string {
	out, _ := sjson.SetRaw(object, path, value)
	return out
}

// array returns a JSON array with the text that encode gives for each item.
func array[T any](items []T, encode func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = encode(item)
	}
	return "[" + strings.Join(texts, ",") + "]"
}

// objectMembers returns an object with just the named members. Members that are not objects are dropped too.
func objectMembers(object gjson.Result, keys ...string) string {
	kept := "{}"
	for _, key := range keys {
		if member := object.Get(key); member.IsObject() {
			kept = set(kept, key, member.Raw)
		}
	}
	return kept
}

// commonCapabilities returns the server capabilities that mean the same in both eras, unlike tasks and extensions.
func commonCapabilities(handshake string) string {
	return objectMembers(gjson.Get(handshake, "capabilities"), "tools", "prompts", "resources", "completions", "logging", "experimental")
}

func withInstructions(result, handshake string) string {
	if instructions := gjson.Get(handshake, "instructions"); instructions.Type == gjson.String {
		return set(result, "instructions", instructions.Raw)
	}
	return result
}

// IsModern reports whether a handshake result came from server/discover, and not from initialize.
func IsModern(handshake string) bool { return gjson.Get(handshake, "supportedVersions").Exists() }

// InitializeResult translates a handshake result of either era into a result of initialize, and returns the negotiated version.
func InitializeResult(handshake string, asked wire.Version) (result string, version wire.Version) {
	version = wire.LatestLegacy
	if asked.Legacy() {
		version = asked
	}
	if !IsModern(handshake) {
		version = min(version, cmp.Or(wire.Version(gjson.Get(handshake, "protocolVersion").Str), version))
		return set(handshake, "protocolVersion", wire.Quote(string(version))), version
	}
	server := cmp.Or(gjson.Get(handshake, metaServer).Raw, `{"name":"unnamed","version":"0"}`)
	result = fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"serverInfo":%s}`, version, commonCapabilities(handshake), server)
	return withInstructions(result, handshake), version
}

// DiscoverResult translates a handshake result of either era into a result of server/discover.
func DiscoverResult(handshake string) string {
	if IsModern(handshake) {
		return handshake
	}
	result := `{"supportedVersions":["` + string(wire.LatestModern) + `"],"capabilities":` + commonCapabilities(handshake) + `}`
	if server := gjson.Get(handshake, "serverInfo"); server.IsObject() {
		result = set(result, metaServer, server.Raw)
	}
	return withInstructions(result, handshake)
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

// Params returns the filter as the parameters of subscriptions/listen, or of its acknowledgement.
func (f Filter) Params() string {
	filter := "{}"
	for _, list := range f.Lists {
		filter = set(filter, list+"ListChanged", "true")
	}
	if len(f.URIs) > 0 {
		filter = set(filter, "resourceSubscriptions", array(f.URIs, wire.Quote))
	}
	return `{"notifications":` + filter + `}`
}

// Subscribed adds a subscription id to a notification.
func Subscribed(m wire.Message, id wire.ID) wire.Message {
	return m.With("params."+metaSubscription, string(id))
}

// Unsubscribed removes the subscription id from a notification.
func Unsubscribed(m wire.Message) wire.Message {
	return m.Edit(wire.Remove(inMeta(mcp.MetaKeySubscriptionID)), wire.RemoveIfEmpty(inParams("_meta")))
}

// WithoutTasks keeps a request of either era from starting a task that its client could not query.
func WithoutTasks(m wire.Message) wire.Message {
	const extension = "io.modelcontextprotocol/tasks"
	mentioned := strings.Contains(m.Params, `"task"`) || strings.Contains(m.Params, `/tasks"`)
	if !mentioned || !gjson.Get(m.Params, "task").Exists() && !gjson.Get(m.Params, metaCapabilities+".extensions."+gjson.Escape(extension)).Exists() {
		return m
	}
	return m.Edit(wire.Remove(inParams("task")), wire.Remove(inParams("_meta", mcp.MetaKeyClientCapabilities, "extensions", extension)))
}

// HasRoots reports whether a client's initialize parameters declare that it tells servers where they may work.
func HasRoots(initializeParams string) bool {
	return gjson.Get(initializeParams, "capabilities.roots").IsObject()
}

// CanBeAsked reports whether a client's initialize parameters declare that it answers questions.
func CanBeAsked(initializeParams string) bool {
	return objectMembers(gjson.Get(initializeParams, "capabilities"), "elicitation", "sampling", "roots") != NoCapabilities
}
