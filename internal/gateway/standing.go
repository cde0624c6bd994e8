package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

var (
	errDisabled      = errors.New("disabled")
	errAutoDisabled  = errors.New("auto-disabled")
	errQuarantined   = errors.New("quarantined")
	errMisconfigured = errors.New("misconfigured")
	errUnapproved    = errors.New("unapproved")
	errNeedsReauth   = errors.New("needs sign-in")
)

// blocked returns why an upstream is not to be contacted at all, or nil.
func blocked(target *registry.Upstream) error {
	switch status, known := target.Status(); {
	case !known && !status.Admin.ByFile:
		return fmt.Errorf("load the admin state: %w", fleet.ErrStoreUnavailable)
	case status.Admin.State == state.Quarantined:
		return errQuarantined
	case status.Admin.State == state.AutoDisabled:
		return errAutoDisabled
	case !status.Admin.State.Serves():
		return errDisabled
	case target.Problem != "":
		return errMisconfigured
	case status.NeedsSignIn():
		return errNeedsReauth
	default:
		return nil
	}
}

// approved holds a call of a pinned upstream to the tools that an operator has accepted.
func (r route) approved(ctx context.Context, m wire.Message) error {
	if !r.target.PinTools || !m.Method.Resembles(wire.CallTool) && !m.Method.Resembles(wire.ListTools) {
		return nil
	}
	for _, exact := range [...]bool{false, true} {
		if exact {
			_, _ = r.gateway.Registry.Statuses(ctx, r.target) // it may have been approved a moment ago
		}
		if err := blocked(r.target); err != nil {
			return err
		}
		if offered, err := r.target.ApprovedCatalogue(ctx); err != nil || m.Method == wire.CallTool && offered.Find(catalogue.Tools, m.Name) != "" {
			return err
		}
	}
	return errUnapproved
}

// stillServed is blocked for a stream, which may have been open since before an operator's change.
func (r route) stillServed(ctx context.Context) error {
	if !r.Caller.Current(r.gateway.Now()) {
		return errOutdatedCaller
	}
	if r.Upstream == "" {
		return nil
	}
	target, err := r.gateway.Registry.Locate(ctx, r.Upstream, nil)
	if err != nil {
		return errDisabled // it has been removed
	}
	return blocked(target)
}

// supervise ends a call for reasons that may arise on another instance: a
// subscription to an upstream that is no longer served, and a trial that its
// client has cancelled while others wait on it.
func (c *call) supervise(ctx context.Context) (stop func()) {
	switch {
	case c.message.Method == wire.Listen:
		return clock.Every(recheckEvery, func() {
			if err := c.stillServed(ctx); err != nil {
				c.watch.cancel(err)
			}
		})
	case c.ticket.Trial():
		return clock.Every(time.Second, func() {
			if c.withdrawn(ctx) {
				c.watch.cancel(errWithdrawn)
			}
		})
	default:
		return func() {}
	}
}
