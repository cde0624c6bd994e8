// Package keep is the layer that stops a client's own repeat from running a tool twice. It serves upstreams with keep_result.
//
//	run.go     a call goes on when its client leaves, and its answer is stored
//	repeat.go  an equal call takes that answer, once
//	keyed.go   every call with the same idempotency key gets the first answer
package keep

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/fleet/kept"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/local"
	"example.com/breakwater/internal/upstream"
)

const (
	// keyName is the member of _meta that holds an idempotency key.
	keyName   = "breakwater/idempotency-key"
	maxKeyLen = 256
)

// Layer keeps the tool calls that Next serves.
type Layer struct {
	Next     call.Handler
	Calls    kept.Service
	Detached *detach.Calls
}

// Serve implements call.Handler.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	if c.KeepResult() == 0 || c.Message.Method != wire.CallTool || c.Message.Kind != wire.Request {
		return l.Next.Serve(ctx, w, c)
	}
	key := gjson.Get(c.Message.Params, "_meta."+gjson.Escape(keyName))
	switch {
	case key.Exists() && (key.Str == "" || len(key.Str) > maxKeyLen):
		return local.Error(w, c, wire.CodeInvalidParams, "_meta[%q] must be a string of 1 to %d bytes", keyName, maxKeyLen)
	case !key.Exists() && c.Client.Platform.Function: // a function never sees its client leave
		return l.Next.Serve(ctx, w, c)
	}
	if s := c.Client.Session; s != nil {
		var stop func()
		ctx, stop = s.UntilCancelled(ctx, c.Message.ID)
		defer stop()
	}
	r, err := l.newRequest(ctx, w, c)
	if err != nil {
		return c.Explain(call.ErrNoMemory)
	}
	owner := []string{string(c.Client.Caller.Name), string(c.Upstream.Key)}
	if key.Exists() {
		r.group, r.own.Name, r.keyed = l.Calls.Group(append(owner, "key", key.Str)...), "call", true
		return r.serveKeyed(ctx)
	}
	r.group = l.Calls.Group(append(owner, "call", r.own.Request, r.own.Round)...)
	return r.serveUnkeyed(ctx)
}

// request is one client's request for a call that is kept.
type request struct {
	layer *Layer
	w     call.ResponseWriter
	call  call.Call
	began time.Time
	group kept.Group
	keyed bool
	// own is the entry that the request stores if it is to run the call.
	own kept.Entry
}

func (l *Layer) newRequest(ctx context.Context, w call.ResponseWriter, c call.Call) (*request, error) {
	cost := 2 * memory.Cost(len(c.Message.Raw)) // canonical decodes the arguments, and encodes them again
	if err := memory.Of(ctx).Take(ctx, cost); err != nil {
		return nil, err
	}
	defer memory.Of(ctx).Give(cost)
	id, param := rand.Text(), func(name string) gjson.Result { return gjson.Get(c.Message.Params, name) }
	own := kept.Entry{Name: id, Holder: id, Awaited: true, Modern: c.Client.Era == call.Modern}
	own.Request = kept.Digest(c.Message.Name, canonical(param("arguments")), fmt.Sprint(param("task").Exists()))
	if state, answers := param("requestState"), param("inputResponses"); state.Exists() || answers.Exists() {
		own.Round = kept.Digest(state.Str, canonical(answers))
	}
	return &request{layer: l, w: w, call: c, began: l.Calls.Now(), own: own}, nil
}

// canonical returns the same text for JSON values that differ only in order, space and escapes. Numbers keep their spelling.
func canonical(value gjson.Result) string {
	if !value.Exists() || value.Type == gjson.Null {
		return "{}"
	}
	var decoded any
	decoder := json.NewDecoder(strings.NewReader(value.Raw))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded)     // the message has been checked
	text, _ := json.Marshal(decoded) //nolint:errchkjson // the value has just been decoded
	return string(text)
}

// held returns an entry as it is after a heartbeat.
func (r *request) held(e kept.Entry) kept.Entry {
	e.Holder, e.Beats = r.own.Holder, e.Beats+1
	e.AliveUntil = r.layer.Calls.Now().Add(detach.AliveFor)
	e.ExpiresAt = e.AliveUntil.Add(r.call.KeepResult())
	return e
}

func (r *request) isRunning(e kept.Entry) bool {
	return e.Holder != "" && r.layer.Calls.Now().Before(e.AliveUntil)
}

func (r *request) hasExpired(e kept.Entry) bool { return !r.layer.Calls.Now().Before(e.ExpiresAt) }

// The errors for a repeat whose first call has left no answer.
var (
	errHolderGone = &upstream.Error{Fault: upstream.Broken, Description: "had been sent this call before, by a gateway instance that went away without its answer"}
	errTooLarge   = &upstream.Error{
		Fault: upstream.MessageTooLarge, Description: fmt.Sprintf("had been sent this call before, and its answer was larger than the %d MiB that the gateway keeps", kept.MaxAnswer>>20),
	}
)

// outcomeUnknown explains why a request gets no answer, though the call may have run.
func (r *request) outcomeUnknown(err error) error {
	if errors.Is(err, session.ErrCancelled) {
		err = session.ErrCancelled
	} else if upstream.AsError(err) == nil {
		err = &upstream.Error{Fault: upstream.Broken, Description: "had been sent this call before, and the gateway cannot read its answer", Err: errors.New(err.Error())}
	}
	return r.call.ExplainAfter(call.Attempt{Progress: call.MaybeSent}, err)
}

// deliver gives the client the answer of an earlier call that has ended, or whose holder has died.
func (r *request) deliver(ctx context.Context, e kept.Entry) error {
	modern := r.call.Client.Era == call.Modern
	switch {
	case e.Result == kept.TooLarge:
		return r.outcomeUnknown(errTooLarge)
	case e.Result == "", e.Result == kept.Asked && !modern:
		return r.outcomeUnknown(errHolderGone)
	}
	var text string
	err := fleet.OutlastStall(ctx, func() (err error) {
		text, err = r.group.Answer(ctx, e)
		return err
	})
	if err != nil || text == "" {
		return r.outcomeUnknown(cmp.Or(err, error(errHolderGone)))
	}
	switch answer, m := wire.Inspect([]byte(text)), r.call.Message; {
	case e.Modern == modern:
		return local.Deliver(r.w, r.call, answer.WithID(m.ID))
	case modern:
		return local.Deliver(r.w, r.call, era.ForModern(answer, m, era.Caching{}))
	default:
		return local.Deliver(r.w, r.call, era.ForLegacy(answer, m))
	}
}

// watch reads the group's entries again and again, until settled returns true for them. It begins with the given entries, and waits out a stall of the store.
func (r *request) watch(ctx context.Context, entries kept.Entries, settled func(kept.Entries) (bool, error)) (err error) {
	interrupted := clock.Poll(ctx, func() (done bool) {
		err = fleet.OutlastStall(ctx, func() (err error) {
			if entries == nil {
				entries, err = r.group.Read(ctx)
			}
			if err == nil {
				done, err = settled(entries)
			}
			entries = nil
			return err
		})
		return done || err != nil
	})
	if interrupted != nil {
		return upstream.Interrupted(ctx, true)
	}
	return err
}
