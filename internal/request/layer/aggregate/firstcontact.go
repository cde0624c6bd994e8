package aggregate

import (
	"context"
	"slices"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/registry"
)

// firstContactWait is how long requests wait for an upstream's first catalogue. It counts from the
// first request that missed the catalogue on this instance, so a hung upstream delays no later one.
const firstContactWait = 4 * time.Second

// AwaitFirstContacts waits for the first checks of the client's upstreams that are under way. Many
// clients list only once, and one that starts along with the gateway would be left without tools.
func (l *Layer) AwaitFirstContacts(ctx context.Context, client call.Client) {
	awaited := slices.DeleteFunc(listing.Upstreams(l.Registry, client), func(u *registry.Upstream) bool { return !isWorthWaitingFor(u) })
	if len(awaited) == 0 {
		return
	}
	waiting, cancel := context.WithTimeout(ctx, firstContactWait)
	defer cancel()
	checksAreStarting := l.RunsScheduler && !client.Platform.Function
	_ = clock.Poll(waiting, func() bool { // when the time is up, the client gets what there is
		if _, err := l.Registry.Statuses(ctx, awaited...); err != nil {
			return true
		}
		awaited = slices.DeleteFunc(awaited, func(u *registry.Upstream) bool {
			status, _ := u.Status()
			underWay := checksAreStarting || l.Registry.Now().Before(status.LeaseUntil)
			return !underWay || !isWorthWaitingFor(u)
		})
		return len(awaited) == 0
	})
}

// isWorthWaitingFor reports whether an upstream has yet to be checked for the first time, and would then have something to list.
func isWorthWaitingFor(u *registry.Upstream) bool {
	status := u.Tracker.Status()
	if status == nil || status.Catalogue.Revision != "" || !status.Record.CheckedAt.IsZero() {
		return false
	}
	awaitsApproval := u.PinTools && status.Approved == ""
	return !awaitsApproval && u.Blocked() == nil && time.Since(u.Catalogue.FirstMissed()) < firstContactWait
}
