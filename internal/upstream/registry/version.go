package registry

import (
	"cmp"
	"context"
	"slices"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

// learnedVersion is a protocol version that a call has detected. It is valid until a check stores another revision of the catalogue.
type learnedVersion struct {
	version   wire.Version
	catalogue string
}

// Version returns the newest protocol version that the upstream is known to speak, or "".
func (u *Upstream) Version() wire.Version {
	listed := &u.Stored().Catalogue
	if learned := u.learned.Load(); learned != nil && learned.catalogue == listed.Revision {
		return cmp.Or(u.Protocol, learned.version)
	}
	return cmp.Or(u.Protocol, listed.Server.Protocol)
}

// SharesSession reports whether all clients use the session of the checks. A modern upstream has no session to share.
func (u *Upstream) SharesSession() bool {
	return u.SessionMode == config.Shared && !u.Version().Modern()
}

// AnswersOnStream reports whether the upstream is known to send answers on a session's GET stream.
func (u *Upstream) AnswersOnStream() bool {
	return u.Stored().Record.AnswersOnStream ||
		slices.ContainsFunc(u.Pool.Endpoints(), func(e *Endpoint) bool { return e.Transport != nil && e.Transport.AnswersOnStream() })
}

// LearnVersion corrects what Version returns on this instance.
func (u *Upstream) LearnVersion(version wire.Version) {
	u.learned.Store(&learnedVersion{version, u.Stored().Catalogue.Revision})
}

// DetectLegacy reports whether the upstream rejects server/discover, and so is of the legacy era.
func (u *Upstream) DetectLegacy(ctx context.Context, client upstream.Client) bool {
	if u.Protocol != "" || !u.Reachable() {
		return false
	}
	ctx, cancel := upstream.WithTimeout(ctx, u.ProbeTimeout, "probe_timeout")
	defer cancel()
	if _, err := client.Discover(ctx); !upstream.IsRejection(err) {
		return false
	}
	u.LearnVersion(wire.LatestLegacy)
	return true
}

// DetectModern reports whether an upstream that has rejected initialize is of the modern era.
func (u *Upstream) DetectModern(ctx context.Context, client upstream.Client) bool {
	if u.Protocol != "" {
		return false
	}
	ctx, cancel := upstream.WithTimeout(ctx, 2*u.ProbeTimeout, "probe_timeout")
	defer cancel()
	if _, err := client.Discover(ctx); err != nil {
		return !upstream.IsRejection(err) && u.Version().Modern() // after an outage, the known version is still valid
	}
	u.LearnVersion(wire.LatestModern)
	return true
}
