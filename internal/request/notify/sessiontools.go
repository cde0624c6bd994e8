package notify

import (
	"context"
	"sync"

	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
)

// sessionTools is the writer of a relay on /mcp. An upstream drops a list_changed for which it has no stream, as
// happens in a session's first call. So each time a stream has opened, the session's tools are listed and compared.
type sessionTools struct {
	call.ResponseWriter
	opened func()
}

func (w sessionTools) BeginStream() {
	w.ResponseWriter.BeginStream()
	w.opened()
}

// watchSessionTools returns the writer for the relay of an upstream. stop waits for a comparison in progress.
func (a *aggregateStream) watchSessionTools(ctx context.Context, upstream string) (_ call.ResponseWriter, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var (
		mu sync.Mutex
		// announced is the digest of the tools that the session had of its own at the last comparison, or "".
		announced string
	)
	compare := func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		if current := a.sessionToolsDigest(ctx, upstream); current != announced && ctx.Err() == nil {
			announced = current
			_ = call.Send(a.w, listChanged(string(catalogue.Tools))) // if the client is gone, the relay notices too
		}
	}
	return sessionTools{a.w, func() { go compare() }}, func() {
		cancel()
		mu.Lock() // waits for a comparison in progress
		defer mu.Unlock()
	}
}

// sessionToolsDigest returns the digest of an upstream's tools in the client's session, or "" if they are the catalogue's.
func (a *aggregateStream) sessionToolsDigest(ctx context.Context, upstream string) string {
	u := a.streams.Registry.Find(upstream)
	if u == nil || a.changes.searches() {
		return ""
	}
	shared, err := u.ApprovedCatalogue(ctx)
	if err != nil {
		return ""
	}
	own := listing.InSession(ctx, a.streams.Sessions, a.call, listing.Source{Upstream: u, Catalogue: shared})[0].Catalogue
	if own == shared {
		return ""
	}
	return own.Digests[catalogue.Tools]
}

func listChanged(capability string) wire.Message {
	return wire.NewNotification(wire.Method("notifications/"+capability+"/list_changed"), "")
}
