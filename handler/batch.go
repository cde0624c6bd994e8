package handler

import (
	"context"
	"net/http"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// postBatch serves the members of a batch one after another, each like a single
// message, so that no upstream needs to know about batches.
func (a *mcpAPI) postBatch(ctx context.Context, r *http.Request, c call.Call, members []wire.Message, out *responseWriter) error {
	c.Client.Batched = true
	batch := &batchWriter{responseWriter: out}
	var undelivered error
	for i, m := range members {
		if m.Kind == wire.Request {
			out.keepAlive()
		}
		err := a.serveMember(ctx, batch, c.With(m))
		if err == nil {
			continue
		}
		if clientLeft(r, err) || !batch.recoverFromCut() || i == 0 && concernsAll(err) {
			return err
		}
		if m.Kind != wire.Request {
			undelivered = err
		} else if err := batch.Answer(sse.Event{Data: a.responder.responseFor(err, m.ID).answer}, false); err != nil {
			return err
		}
	}
	if batch.answers > 0 {
		return batch.finish()
	}
	if undelivered == nil {
		out.status(http.StatusAccepted)
	}
	return undelivered
}

// serveMember gives each member an account of its own, so that the memory for its answer is free again before the next.
func (a *mcpAPI) serveMember(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	ctx, account := a.gateway.Memory.Open(ctx, string(c.Client.Caller.Name))
	defer account.Close()
	return a.gateway.Post.Serve(ctx, w, c)
}

// batchWriter sends several answers: as events if the client takes a stream, and
// otherwise as one array that is written as they come.
type batchWriter struct {
	*responseWriter
	answers int
	// broken is set once an answer has been cut short.
	broken bool
}

// Answer implements call.ResponseWriter.
func (b *batchWriter) Answer(event sse.Event, _ bool) (err error) {
	b.answers++
	defer func() { b.broken = err != nil }()
	if b.stream {
		return b.Send(event)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	separator := ","
	if b.stage == unwritten {
		b.w.Header().Set("Content-Type", contentJSON)
		b.stage, separator = midMessage, "["
	}
	if err = b.copy(append([]byte(separator), event.Data...), event.Rest); err == nil {
		b.complete = b.sent
	}
	return err
}

// recoverFromCut reports whether more answers can be written. It drops an answer that was cut short, if the platform allows that.
func (b *batchWriter) recoverFromCut() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.broken = b.broken && !b.dropPartial()
	return !b.broken
}

func (b *batchWriter) finish() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.stream {
		if _, err := b.Write([]byte("]")); err != nil {
			return err
		}
	}
	return b.flush(finished)
}
