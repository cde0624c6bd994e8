package upstreamsession

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Some servers allow only one session, or take a lock so that only one process can run. The checks then
// give way to a client. With session_mode: shared, all clients use the session of the checks instead.

const (
	// checkWait bounds the wait for a check that is running, and may be about to open or end a session.
	checkWait = 15 * time.Second
	// handoverLasts is how long the claim on the session of the checks is kept. After that, the status shows that it is taken.
	handoverLasts = 24 * time.Hour
)

// OpenAheadOfChecks calls open, which makes a client's handshake. If the upstream refuses that while the checks have a session,
// it ends that session and calls open again. If the upstream would still refuse, the client gets the session of the checks instead.
func (m *Manager) OpenAheadOfChecks(ctx context.Context, u *registry.Upstream, at *registry.Endpoint, open func() (upstream.Session, error)) (upstream.Session, error) {
	opened, err := open()
	if u.PerCaller() { // the checks and the callers never have each other's sessions
		return opened, err
	}
	if upstream.MayBeFull(err) && !at.Outage.Holding() {
		opened, err = m.displaceChecks(ctx, u, at, open, err)
	}
	if err != nil {
		return opened, err
	}
	if u.Stored().OneSession { // stored at once, or the next check would open a session that displaces the client's
		u.Tracker.ReportOpened(ctx, opened)
	} else {
		u.Tracker.Opened(opened)
	}
	return opened, nil
}

// displaceChecks takes the error of a handshake that the upstream may have refused because it allows only one session.
func (m *Manager) displaceChecks(ctx context.Context, u *registry.Upstream, at *registry.Endpoint, open func() (upstream.Session, error), err error) (opened upstream.Session, _ error) {
	status, waited := m.statusAfterCheck(ctx, u)
	if i := slices.IndexFunc(status.Replicas, func(r state.Replica) bool { return r.ID == at.ID }); i >= 0 {
		status = status.At(status.Replicas[i])
	}
	checksHaveSession := !status.Record.SessionEnded && !status.HandedOver() && isOpen(ctx, u, status.CheckSession)
	if waited || checksHaveSession && upstream.AsError(err).Transient() { // the refusal may have passed by itself
		opened, err = open()
		if !upstream.MayBeFull(err) {
			return opened, err
		}
	}

	operator := at.Client(u.Credentials.Operator)
	hasSession := checksHaveSession || u.Pool.EndpointOf(u.Tracker.ClientSession()) == at && isOpen(ctx, u, u.Tracker.ClientSession())
	if !hasSession || acceptsHandshake(ctx, u, operator) { // the refusal is about something else, such as the client's parameters
		return opened, err
	}

	if checksHaveSession && !upstream.MayTakeOneHandshake(err) {
		operator.EndSession(ctx, status.CheckSession)
		opened, err = open()
		if err == nil {
			u.Tracker.AllowsOneSession(ctx, opened)
		}
		checksHaveSession = upstream.MayBeFull(err) && isOpen(ctx, u, status.CheckSession) // a server may ignore DELETE
	}
	if checksHaveSession {
		if handedOver := m.handOver(ctx, u, status.CheckSession); handedOver {
			return status.CheckSession, nil
		}
	}
	if upstream.MayBeFull(err) {
		u.Tracker.Crowded(ctx)
		return opened, withSessionModeAdvice(upstream.AsError(err))
	}
	return opened, err
}

// withSessionModeAdvice explains the refusal of a handshake by an upstream that has another session open.
func withSessionModeAdvice(e *upstream.Error) *upstream.Error {
	explained := *e
	explained.Description += ", while it had another session (if it allows only one, its entry needs session_mode: shared)"
	explained.Setting = "session_mode"
	if explained.Fault == upstream.WrongAddress { // the other session shows that the address is right
		explained.Fault = upstream.Rejected
	}
	return &explained
}

// acceptsHandshake reports whether the upstream gives the gateway itself one more session, which it then ends.
func acceptsHandshake(ctx context.Context, u *registry.Upstream, client upstream.Client) bool {
	ctx, cancel := upstream.WithTimeout(ctx, u.ConnectTimeout, "connect_timeout")
	defer cancel()
	handshake, err := client.Connect(ctx, u.Version())
	client.EndSession(ctx, handshake.Session)
	return err == nil
}

// handOver gives the session of the checks to the calling client. It reports false if another client, on any instance, came first.
func (m *Manager) handOver(ctx context.Context, u *registry.Upstream, s upstream.Session) bool {
	if s.ID == "" { // the upstream keeps no session that could be in the way
		return false
	}
	claim := m.Mail.Box("handover", string(u.Key), string(s.ID))
	if claim.Open(ctx, handoverLasts, mailbox.Slots{"client": rand.Text()}) != nil {
		return false
	}
	u.Tracker.ReportOpened(ctx, s)
	return true
}

// isOpen reports whether the upstream knows a legacy session, which may be zero.
func isOpen(ctx context.Context, u *registry.Upstream, s upstream.Session) bool {
	ctx, cancel := upstream.WithTimeout(ctx, u.ProbeTimeout, "probe_timeout")
	defer cancel()
	return s.Version != "" && !s.Version.Modern() && u.OperatorClient(s).Knows(ctx, s)
}

// statusAfterCheck reads the upstream's status once no check is running. It does not wait for the checks of a failing upstream.
func (m *Manager) statusAfterCheck(ctx context.Context, u *registry.Upstream) (status state.Status, waited bool) {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	_ = clock.Poll(ctx, func() bool { // after the timeout, the last status has to do
		statuses, err := m.Registry.Statuses(ctx, u)
		status = u.LastKnown()
		if err == nil {
			status = statuses[0]
		}
		running := err == nil && m.Now().Before(status.LeaseUntil) && status.Record.Failures == 0
		waited = waited || running
		return !running
	})
	return status, waited
}

// SessionOfChecks returns the session that all clients of a shared upstream use. If the
// checks have none that works, or only the lost one, it runs a check, which opens another.
func (m *Manager) SessionOfChecks(ctx context.Context, u *registry.Upstream, lost upstream.SessionID) (upstream.Session, error) {
	status, _ := m.statusAfterCheck(ctx, u)
	if s := status.CheckSession; (s.ID != lost || lost == "") && isOpen(ctx, u, s) {
		return s, nil
	}
	if err := m.Check(ctx, u); err != nil {
		return upstream.Session{}, err
	}
	statuses, err := m.Registry.Statuses(ctx, u)
	if err != nil {
		return upstream.Session{}, err
	}
	return statuses[0].CheckSession, nil
}
