package listing

import (
	"context"
	"sync"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// A legacy upstream may give one session other tools than the catalogue has, such as a group that the
// client has switched on. For a legacy client on /mcp such an upstream is listed in the client's own
// upstream session. The tools are not stored, so every instance gives the same answer.

// sessionListTimeout bounds such a listing. After that, the catalogue stands in.
const sessionListTimeout = 2 * time.Second

// mayHaveSessionTools reports whether the client would be shown the tools of its own session with c's upstream.
func mayHaveSessionTools(c call.Call) bool {
	isLegacyOnAggregate := c.Client.Route.Aggregated() && c.Client.Session != nil
	return isLegacyOnAggregate && !c.Upstream.PinTools && c.Upstream.SessionMode != config.Shared
}

// noteSessionTools is called when c's upstream says that its tools have changed. If the change
// may concern only the client's session, it records that in the session, and returns true.
func noteSessionTools(ctx context.Context, c call.Call) bool {
	if !mayHaveSessionTools(c) || c.Upstream.Session == nil || c.Upstream.Session.Record().Upstream.ID == "" {
		return false
	}
	NoteChangedTools(ctx, c.Client, c.Upstream.Name)
	return true
}

// NoteChangedTools records in a legacy client's session that an upstream may have other tools there than in its catalogue.
func NoteChangedTools(ctx context.Context, client call.Client, upstream string) {
	if !HasChangedTools(client, upstream) {
		client.Session.Note(ctx, session.ToolsChanged(upstream))
	}
}

// HasChangedTools reports whether an upstream has said that its tools have changed in the client's session.
func HasChangedTools(client call.Client, upstream string) bool {
	return client.Session != nil && client.Session.Record().Notes.Has(session.ToolsChanged(upstream))
}

// InSession returns the sources with the tools that each upstream has in the session of c's client.
// It asks only the upstreams that the session has used, and whose tools can change.
func InSession(ctx context.Context, sessions *upstreamsession.Manager, c call.Call, sources ...Source) []Source {
	if c.Client.Session == nil {
		return sources
	}
	_ = c.Client.Session.Reload(ctx) // another instance may have noted a change a moment ago. If this fails, the cached notes have to do
	notes, own := c.Client.Session.Record().Notes, make([]Source, len(sources))
	var listing sync.WaitGroup
	for i, s := range sources {
		own[i] = s
		c := c.To(s.Upstream)
		if !notes.HasUpstream(s.Upstream.Name) || !mayHaveSessionTools(c) {
			continue
		}
		// An upstream that announces changes may have done so while the session had no stream.
		if notes.Has(session.ToolsChanged(s.Upstream.Name)) || s.Catalogue.Offers("tools.listChanged") {
			listing.Go(func() {
				if inSession := listInSession(ctx, sessions, c, s.Catalogue); inSession != s.Catalogue {
					own[i].Catalogue, own[i].Shared = inSession, s.Catalogue
				}
			})
		}
	}
	listing.Wait()
	return own
}

// listInSession returns shared itself if the session has no other tools, or cannot be asked.
func listInSession(ctx context.Context, sessions *upstreamsession.Manager, c call.Call, shared *catalogue.Catalogue) *catalogue.Catalogue {
	u := c.Upstream
	if status, _ := u.Status(); !u.Reachable() || status.Circuit.Doubted {
		return shared
	}
	ctx, cancel := upstream.WithTimeout(ctx, sessionListTimeout, "the limit for listing a session's tools")
	defer cancel()
	attached := sessions.Attach(ctx, c)
	derived := attached.Upstream.Session
	_ = derived.Reload(ctx) // another instance may have opened or healed it a moment ago
	current := derived.Record().Upstream
	// With no stream to ask on, the upstream may put its question about the roots into this listing, which would decline it.
	mayCatchQuestion := derived.Record().Notes.AwaitsRoots(current.Generation) && !upstreamsession.StreamIsRelayed(attached, current.Generation)
	if current.ID == "" || mayCatchQuestion {
		return shared
	}
	list, err := catalogue.FetchAll(catalogue.Tools, func(method wire.Method, params string) (wire.Message, error) {
		return u.ClientFor(current.Session).Call(ctx, current.Session, method, params)
	})
	if err != nil {
		u.Log.Warn("a session's tools could not be listed, so its client got the catalogue", "error", u.HideCredentials(err.Error()))
		return shared
	}
	return shared.WithTools(list, u.Tools)
}
