package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/breakwater/internal/protocol/wire"
)

// Notes are the small facts that one request leaves for later ones, which may
// reach other instances. In a set of changes, an empty value removes its note.
type Notes map[string]string

// Permanent notes last as long as the session. A heal restores the level and the subscriptions.
const (
	noteLevel        = "level"
	noteSubscription = "sub:"   // + URI
	noteUpstream     = "side:"  // + upstream
	noteToolsChanged = "tools:" // + upstream
	noteListens      = "listens"
	noteStream       = "reached:" // + endpoint
	noteRoots        = "roots"

	maxSubscriptions     = 1000
	maxSubscriptionBytes = 256 << 10
)

// ErrTooManySubscriptions refuses a subscription that could not be restored.
var ErrTooManySubscriptions = fmt.Errorf("a session holds at most %d subscriptions, with %d KiB of URIs in all",
	maxSubscriptions, maxSubscriptionBytes>>10)

// ChangesOf returns the permanent changes that a request makes once it succeeds, or nil.
func ChangesOf(request wire.Message) Notes {
	switch request.Method {
	case wire.SetLevel:
		const longest = 32 // the specification's longest is "emergency"
		if level := request.Param("level"); len(level) <= longest {
			return Notes{noteLevel: strings.Clone(level)}
		}
		return nil
	case wire.Subscribe:
		return Notes{noteSubscription + request.Name: "1"}
	case wire.Unsubscribe:
		return Notes{noteSubscription + request.Name: ""}
	default:
		return nil
	}
}

// AtLevel notes a log level.
func AtLevel(level string) Notes { return Notes{noteLevel: level} }

// Subscribed notes subscriptions.
func Subscribed(uris []string) Notes {
	changes := Notes{}
	for _, uri := range uris {
		changes[noteSubscription+uri] = "1"
	}
	return changes
}

// UsedUpstream notes that a session on /mcp has used an upstream.
func UsedUpstream(upstream string) Notes { return Notes{noteUpstream + upstream: "1"} }

// ToolsChanged notes, in a session on /mcp, that an upstream has changed its tools in that session.
func ToolsChanged(upstream string) Notes { return Notes{noteToolsChanged + upstream: "1"} }

// Listening notes that the client has opened a GET stream.
func Listening() Notes { return Notes{noteListens: "1"} }

// StreamOpened is Listening, and also notes the upstream session on which the stream has been opened.
func StreamOpened(endpoint string, generation Generation) Notes {
	return Notes{noteListens: "1", noteStream + endpoint: string(generation)}
}

// Listens reports whether Listening has been noted.
func (n Notes) Listens() bool { return n[noteListens] != "" }

// StreamMissed notes that a call has waited in vain for the stream to be opened on an upstream session.
func StreamMissed(endpoint string, generation Generation) Notes {
	return Notes{noteStream + endpoint: string(generation) + missed}
}

const missed = " missed"

// HasStream reports whether StreamOpened has been noted.
func (n Notes) HasStream(endpoint string, generation Generation) bool {
	return n[noteStream+endpoint] == string(generation)
}

// ExpectsStream reports whether neither StreamOpened nor StreamMissed has been noted.
func (n Notes) ExpectsStream(endpoint string, generation Generation) bool {
	return strings.TrimSuffix(n[noteStream+endpoint], missed) != string(generation)
}

// RootsPending notes that a new upstream session may ask for the client's roots, which has to come before its first call.
func RootsPending() Notes { return Notes{noteRoots: "pending"} }

// RootsSettled undoes RootsPending, but only for one upstream session, since a call on an earlier upstream session may note it late.
func RootsSettled(generation Generation) Notes { return Notes{noteRoots: string(generation)} }

// AwaitsRoots reports whether RootsPending applies to an upstream session.
func (n Notes) AwaitsRoots(generation Generation) bool {
	return n[noteRoots] != "" && n[noteRoots] != string(generation)
}

// Has reports whether n already includes all of the changes.
func (n Notes) Has(changes Notes) bool {
	for name, value := range changes {
		if n[name] != value {
			return false
		}
	}
	return true
}

// Level returns the log level that the client has set, or "".
func (n Notes) Level() string { return n[noteLevel] }

// Subscriptions returns the URIs that the client has subscribed to, in order.
func (n Notes) Subscriptions() []string { return n.withPrefix(noteSubscription) }

// Upstreams returns the upstreams that a session on /mcp has used, in order.
func (n Notes) Upstreams() []string { return n.withPrefix(noteUpstream) }

// HasUpstream reports whether Upstreams includes the upstream.
func (n Notes) HasUpstream(upstream string) bool { return n[noteUpstream+upstream] != "" }

func (n Notes) withPrefix(prefix string) (names []string) {
	for name := range n {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	slices.Sort(names)
	return names
}

// CheckLimitWith fails with ErrTooManySubscriptions if uri would be one too many.
func (n Notes) CheckLimitWith(uri string) error {
	if n[noteSubscription+uri] != "" {
		return nil
	}
	return n.with(Subscribed([]string{uri})).CheckLimit()
}

// CheckLimit fails with ErrTooManySubscriptions if the subscriptions exceed a limit.
func (n Notes) CheckLimit() error {
	uris, size := n.Subscriptions(), 0
	for _, u := range uris {
		size += len(u)
	}
	if len(uris) > maxSubscriptions || size > maxSubscriptionBytes {
		return ErrTooManySubscriptions
	}
	return nil
}

// with returns a copy of n with the changes made.
func (n Notes) with(changes Notes) Notes {
	all := make(Notes, len(n)+len(changes))
	maps.Copy(all, n)
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
}
