package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/bridge"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/oauth"
	"example.com/breakwater/internal/upstream/registry"
	"example.com/breakwater/internal/upstream/state"
)

// Action is something to do to an upstream: a change of its admin state (a state.Move), or one of the constants below.
type Action string

// These actions contact the upstream, and wait for the result.
const (
	Restart      Action = "restart"
	RefreshTools Action = "refresh-tools"
	Login        Action = "login"
	Logout       Action = "logout"
	Reregister   Action = "reregister"
)

// checkTimeout is shorter than the timeouts of common clients and load balancers.
const checkTimeout = 25 * time.Second

// Actions returns every action.
func Actions() []Action {
	return append(actionsOf(state.OperatorMoves()), Restart, RefreshTools, Login, Logout, Reregister)
}

func actionsOf(moves []state.Move) []Action {
	actions := make([]Action, len(moves))
	for i, move := range moves {
		actions[i] = Action(move)
	}
	return actions
}

// CheckFailed reports that listing an upstream, or signing in to it, has failed.
type CheckFailed string

func (c CheckFailed) Error() string { return string(c) }

// ActionRequest is a request to run an action.
type ActionRequest struct {
	Action Action
	// Base is the gateway's outside address, or "" if that is not known.
	Base string
	// Digest identifies the tools that the operator has reviewed. If it is "", approve accepts the current ones.
	Digest string
}

// Act carries out an action, and returns the upstream as it is afterwards.
func (s *Upstreams) Act(ctx context.Context, name string, req ActionRequest) (Upstream, error) {
	action := req.Action
	if !slices.Contains(Actions(), action) {
		return Upstream{}, NotFound(fmt.Sprintf("there is no action called %.40q; the actions are %s", action, join(Actions())))
	}
	var invitation oauth.Invitation
	err := s.change(ctx, name, func(up *registry.Upstream, status state.Status) (err error) {
		switch action {
		case Login, Reregister:
			invitation, err = s.login(ctx, up, status, req)
			return err
		case Logout:
			return s.logout(ctx, up, status)
		case Restart, RefreshTools:
			return s.contact(ctx, up, status, action)
		case Action(state.Approve):
			return s.approve(ctx, up, status, req.Digest)
		default:
			return s.move(ctx, up, status.Admin, state.Move(action), catalogue.Approval{})
		}
	})
	if err != nil {
		return Upstream{}, err
	}
	if action == RefreshTools {
		return s.Get(ctx, name)
	}
	u, err := s.describe(ctx, name)
	u.Invitation = invitation
	return u, err
}

// move changes the admin state. If approval has a Digest, it is stored too, even if the state stays the same.
func (s *Upstreams) move(ctx context.Context, up *registry.Upstream, from state.Admin, move state.Move, approval catalogue.Approval) error {
	now := s.Now()
	to, err := from.After(move, now)
	if refused, ok := errors.AsType[*state.MoveError](err); ok {
		return &Conflict{Message: refused.Error(), Allowed: actionsOf(refused.Allowed())}
	}
	if to.State == from.State {
		if approval.Digest == "" {
			return nil
		}
		approved := state.Event{Type: state.ToolsApproved, Message: "An operator approved its tools."}
		return s.Store.Decide(ctx, up.Key, state.Decision{At: now, Admin: state.Admin{Revision: from.Revision}, Approval: approval, Event: approved})
	}
	return s.decide(ctx, up, state.Decision{
		At: now, Admin: to, Approval: approval, Reset: !from.State.Serves() || !to.State.Serves(),
		Event: state.Event{Type: state.AdminChanged, From: string(from.State), To: string(to.State), Message: "An operator ran " + string(move) + "."},
	})
}

// decide makes an operator's change. If the change resets the upstream's circuit, its replicas' circuits are reset too.
func (s *Upstreams) decide(ctx context.Context, up *registry.Upstream, d state.Decision) error {
	if err := s.Store.Decide(ctx, up.Key, d); err != nil || !d.Reset {
		return err
	}
	return up.Pool.ResetReplicas(ctx)
}

// approve lifts a quarantine, and accepts the tools of a pinned upstream as they were last listed.
func (s *Upstreams) approve(ctx context.Context, up *registry.Upstream, status state.Status, digest string) error {
	if up.PinTools && status.Catalogue.Revision == "" && digest == "" {
		_ = s.contact(ctx, up, status, RefreshTools) // if that fails, its tools will await another approval
		if statuses, err := s.Registry.Statuses(ctx, up); err == nil {
			status.Catalogue = statuses[0].Catalogue
		}
	}
	listed, err := up.Catalogue.Get(ctx, status.Catalogue.Revision)
	if err != nil {
		return err
	}
	approval := listed.Filtered(up.Tools).Approval() // a hidden tool has not been reviewed
	if digest != "" && digest != approval.Digest {
		return &Conflict{Message: "its tools are no longer those of that digest; read them again", Allowed: []Action{RefreshTools}}
	}
	if !up.PinTools || approval.Digest == status.Approved {
		approval = catalogue.Approval{}
	}
	return s.move(ctx, up, status.Admin, state.Approve, approval)
}

// contact checks the upstream from this instance, so that actions work even if no scheduler is running.
func (s *Upstreams) contact(ctx context.Context, up *registry.Upstream, status state.Status, action Action) error {
	if err := mayContact(up, status, action); err != nil {
		return err
	}
	ctx, cancel := upstream.WithTimeout(ctx, checkTimeout, "the limit for "+string(action))
	defer cancel()
	if action == Restart {
		restarted := state.Event{Type: state.Restarted, Message: "An operator ran restart."}
		decision := state.Decision{At: s.Now(), Admin: state.Admin{Revision: status.Admin.Revision}, Reset: true, Event: restarted}
		if err := s.decide(ctx, up, decision); err != nil {
			return err
		}
		if finished, err := restartProcesses(ctx, up); err != nil || !finished {
			return err // the scheduler checks the upstream once its calls have finished
		}
	}
	err := s.Scheduler.Check(ctx, up)
	switch e := upstream.AsError(err); {
	case e == nil && !errors.Is(err, state.ErrOvertaken):
		return err
	case action != RefreshTools:
		return nil // the upstream's verdict shows the result
	case e == nil:
		return &Conflict{Message: "another change to the upstream interrupted the listing; try again"}
	default:
		return CheckFailed(up.HideCredentials("the upstream " + e.Description))
	}
}

// restartProcesses replaces the processes of a stdio server that this instance runs, and reports whether the old ones are gone.
func restartProcesses(ctx context.Context, up *registry.Upstream) (finished bool, err error) {
	if !up.RunsProcess() {
		return true, nil
	}
	return bridge.Restart(ctx, up.Connection)
}

// WithFirstCheck makes a change. If that leaves an active upstream unchecked, it checks the upstream before
// it returns it. The change has succeeded whatever the check finds. Both together get checkTimeout.
func (s *Upstreams) WithFirstCheck(ctx context.Context, change func() (Upstream, error)) (Upstream, error) {
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	changed, err := change()
	if err != nil || changed.State != state.Active {
		return changed, err
	}
	_ = s.change(limited, changed.Name, func(up *registry.Upstream, status state.Status) error { // the verdict shows the result
		if !status.Record.CheckedAt.IsZero() {
			return nil
		}
		if err := mayContact(up, status, RefreshTools); err != nil {
			return err
		}
		return s.Scheduler.Check(limited, up)
	})
	if checked, err := s.describe(ctx, changed.Name); err == nil {
		changed.Entry = checked.Entry
	}
	return changed, nil
}

// mayContact returns why an operator's action must not contact the upstream, or nil.
func mayContact(u *registry.Upstream, status state.Status, action Action) error {
	if status.Admin.ByFile {
		return &Conflict{Message: (&state.MoveError{From: status.Admin, Move: state.Move(action)}).Error()}
	}
	if status.Admin.State == state.Quarantined && action != Restart {
		status.Admin.State = state.Active // an operator may look at an upstream before approving it
	}
	refuse := func(why string, first Action) error {
		return &Conflict{Message: fmt.Sprintf("%q is not allowed while the upstream %s; run %s first", action, why, first), Allowed: []Action{first}}
	}
	switch blocked := status.Blocked(u.Problem); {
	case blocked == reason.Quarantined:
		return refuse("is quarantined", Action(state.Approve))
	case blocked == reason.Disabled, blocked == reason.AutoDisabled:
		return refuse("is "+string(status.Admin.State), Action(state.Enable))
	case blocked == reason.Misconfigured:
		return &Conflict{Message: "the upstream is not set up correctly: " + u.Problem}
	case blocked == reason.NeedsReauth && (action == Restart || action == RefreshTools):
		return refuse("needs a sign-in", Login)
	default:
		return nil
	}
}

func join[T ~string](words []T) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}
