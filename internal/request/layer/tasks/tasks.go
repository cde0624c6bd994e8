// Package tasks is the layer that keeps each task to the caller who started it. All callers share an
// upstream's credentials, so the upstream cannot tell them apart, and may show every task to each of them.
//
// A task that has no recorded owner is nobody's. On a gateway without callers, the layer does nothing.
package tasks

import (
	"context"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/fleet/taskowner"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/local"
)

// Layer guards tasks.
type Layer struct {
	Owners *taskowner.Owners

	// ownerDeadlines is keyed by the digest of a task's id, which may be long.
	ownerDeadlines boundedmap.Map[[sha256.Size]byte, time.Time]
}

// Guard returns a handler that refuses messages about other callers' tasks, and keeps
// those tasks out of what next sends back. It serves posted messages and streams alike.
func (l *Layer) Guard(next call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		if !c.Client.Caller.Private {
			return next.Serve(ctx, w, c)
		}
		l.Owners.SavePending(ctx)
		allowed, err := l.allows(ctx, c)
		if err == nil && allowed && c.Message.Method == wire.Listen {
			c, err = l.subscribeToOwn(ctx, c)
		}
		switch {
		case err != nil:
			return err
		case !allowed:
			return refuse(w, c)
		default:
			return next.Serve(ctx, &writer{w, l, ctx, c}, c)
		}
	})
}

// allows reports whether the caller may send a message, as far as tasks go.
func (l *Layer) allows(ctx context.Context, c call.Call) (bool, error) {
	target, err := c.Message.TargetTask()
	if err != nil {
		return false, err
	}
	if target != "" || c.Message.Method.NeedsTask() {
		ownership, err := l.ownership(ctx, c, target)
		if ownership != taskowner.Own {
			return false, err
		}
	}
	// A server may queue what it sends for this message under the related task.
	related, err := c.Message.RelatedTask()
	if err != nil || related == "" {
		return err == nil, err
	}
	ownership, err := l.ownership(ctx, c, related)
	return ownership != taskowner.Foreign, err // an unrecorded one may be a task that the client runs itself
}

// refuse gives the same answer for another caller's task as for one that does not exist.
func refuse(w call.ResponseWriter, c call.Call) error {
	const message = "task not found: this caller has not started it through the gateway, or it has expired"
	if c.Message.Kind != wire.Request {
		return &call.Refusal{Status: http.StatusForbidden, Message: message}
	}
	return local.Error(w, c, wire.CodeInvalidParams, message)
}

// subscribeToOwn removes from a subscription the tasks that are not the caller's. The acknowledgement tells the client which remain.
func (l *Layer) subscribeToOwn(ctx context.Context, c call.Call) (call.Call, error) {
	const path = "params.notifications.taskIds"
	wanted := c.Message.Get(path).Array()
	own, err := l.keepOwn(ctx, c, wanted, "@this")
	if err != nil || len(own) == len(wanted) {
		return c, err
	}
	return c.With(c.Message.With(path, jsonArray(own))), nil
}

// keepOwn returns the JSON text of the items that belong to the caller. idPath leads from an item to its task's id.
func (l *Layer) keepOwn(ctx context.Context, c call.Call, items []gjson.Result, idPath string) (own []string, _ error) {
	ids := make([]wire.TaskID, len(items))
	for i, item := range items {
		ids[i] = wire.TaskID(item.Get(idPath).Str)
	}
	ownerships, err := l.check(ctx, c, ids...)
	for i, ownership := range ownerships {
		if ownership == taskowner.Own {
			own = append(own, items[i].Raw)
		}
	}
	return own, err
}

func jsonArray(items []string) string { return "[" + strings.Join(items, ",") + "]" }

func (l *Layer) ownership(ctx context.Context, c call.Call, id wire.TaskID) (taskowner.Ownership, error) {
	ownerships, err := l.check(ctx, c, id)
	if err != nil {
		return taskowner.Unrecorded, err
	}
	return ownerships[0], nil
}

func (l *Layer) check(ctx context.Context, c call.Call, ids ...wire.TaskID) ([]taskowner.Ownership, error) {
	if c.Upstream.Upstream == nil { // a merged stream of /mcp, where no task can be started
		return slices.Repeat([]taskowner.Ownership{taskowner.Foreign}, len(ids)), nil
	}
	return l.Owners.Check(ctx, viewerOf(c), ids...)
}

func viewerOf(c call.Call) taskowner.Viewer {
	v := taskowner.Viewer{Caller: c.Client.Caller.Name, Upstream: c.Upstream.Key}
	if s := c.Client.Session; s != nil {
		v.Session = string(s.Record().Upstream.ID)
	}
	return v
}
