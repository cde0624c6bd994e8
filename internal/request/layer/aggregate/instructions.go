package aggregate

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Instructions end up in a model's context, so their total size is bounded. Each upstream that has instructions gets
// an equal share, between minShare and maxShare. The upstreams that no longer fit are left out.
const (
	maxInstructions    = 64 << 10
	maxWithSearch      = 16 << 10
	minShare, maxShare = 1 << 10, 16 << 10
)

const (
	instructionsPreface = "This gateway serves several MCP servers, and passes on their instructions below. " +
		"A tool or prompt that the server UPSTREAM calls NAME is called UPSTREAM" + catalogue.Separator + "NAME here, unless it has been renamed."
	searchPreface = " Their tools are not listed: find them with find_tools, and run them with call_read_tool or call_tool."
	cutNotice     = "\n[The gateway has cut the rest.]"
	leftOutNotice = "\n\n[The gateway has left out the instructions of further servers.]"
)

// sectionTag finds what would let one upstream's text pass for another's.
var sectionTag = regexp.MustCompile(`(?i)<(/?upstream\b)`)

// instructions returns the instructions of the client's tool set, followed by those of its upstreams. The result may be "".
func (l *Layer) instructions(ctx context.Context, client call.Client) string {
	var own string
	if client.Set != nil {
		own = client.Set.Instructions
	}
	limit := maxInstructions - len(own)
	if client.Searches() {
		limit = maxWithSearch
	}
	return strings.TrimSpace(own + "\n\n" + l.upstreamInstructions(ctx, client, limit))
}

func (l *Layer) upstreamInstructions(ctx context.Context, client call.Client, limit int) string {
	l.Feed.Refresh(ctx)
	l.AwaitFirstContacts(ctx, client)
	sources, _ := listing.Sources(ctx, l.Registry, client, catalogue.Tools) // a client can work without those that fail to load
	sources = slices.DeleteFunc(sources, func(s listing.Source) bool { return s.Catalogue == nil || s.Catalogue.Instructions() == "" })
	if len(sources) == 0 {
		return ""
	}
	var all strings.Builder
	all.WriteString(instructionsPreface)
	if client.Searches() {
		all.WriteString(searchPreface)
	}
	room := limit - len(leftOutNotice)
	share := min(max((room-all.Len())/len(sources), minShare), maxShare)
	for _, s := range sources {
		section := sectionOf(s.Upstream.Name, s.Catalogue.Instructions(), share)
		if all.Len()+len(section) > room {
			return all.String() + leftOutNotice
		}
		all.WriteString(section)
	}
	return all.String()
}

// sectionOf returns an upstream's instructions under its name, in at most limit bytes.
func sectionOf(upstream, text string, limit int) string {
	start, end := fmt.Sprintf("\n\n<upstream name=%q>\n", upstream), "\n</upstream>"
	text = sectionTag.ReplaceAllString(text[:min(len(text), limit)], "&lt;$1")
	if room := limit - len(start) - len(end); len(text) > room {
		text = strings.ToValidUTF8(text[:room-len(cutNotice)], "") + cutNotice
	}
	return start + text + end
}
