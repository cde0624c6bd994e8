package tasks

import (
	"context"
	"crypto/sha256"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet/taskowner"
	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
)

// A message about a new task can overtake, on another stream, the answer that says whose the task is.
const (
	ownerWait = time.Second
	ownerPoll = 50 * time.Millisecond
)

// writer records the tasks that a caller starts, and removes those of others from what the caller gets.
type writer struct {
	call.ResponseWriter
	layer *Layer
	ctx   context.Context // a writer lasts for one call, and its methods take no context
	call  call.Call
}

// mayStartTask reports whether the answer can announce a task. The method of a resumed request is not known.
func (w *writer) mayStartTask() bool {
	m := w.call.Message
	return m.Method == wire.CallTool || w.call.Resumes() || m.AsksForTask()
}

// mayListTasks reports whether a response can be a listing. In a session, a client
// that reuses an id can make one arrive as the answer to any request, and on any stream.
func (w *writer) mayListTasks(response []byte) bool {
	if w.call.Message.Method.ListsTasks() {
		return true
	}
	return w.call.Client.Era == call.Legacy && wire.MentionsTask(response) && wire.Message{Raw: response}.Get("result.tasks").Exists()
}

func (w *writer) Rewrites(answer []byte) bool {
	return w.mayListTasks(answer) || w.ResponseWriter.Rewrites(answer)
}

// Answer records a new task before the client learns of it, since the client's next request may reach another instance.
func (w *writer) Answer(event sse.Event, streamed bool) (err error) {
	if !wire.MentionsTask(event.Data) && !w.call.Message.Method.ListsTasks() {
		return w.ResponseWriter.Answer(event, streamed)
	}
	id, ttl := wire.Message{Raw: event.Data}.CreatedTask()
	if id != "" && w.mayStartTask() {
		w.layer.Owners.Claim(w.ctx, viewerOf(w.call), id, ttl)
	}
	if event.Data, err = w.filterListing(event.Data); err != nil {
		return err
	}
	return w.ResponseWriter.Answer(event, streamed)
}

func (w *writer) Send(event sse.Event) (err error) {
	if !wire.MentionsTask(event.Data) {
		return w.ResponseWriter.Send(event)
	}
	if event.Data, err = w.filterListing(event.Data); err != nil {
		return err
	}
	if id := wire.Inspect(event.Data).ReportedTask(); id != "" && !w.mayHearOf(id) {
		if event.ID == "" {
			return nil
		}
		event.Data = nil // the client may still resume from its id
	}
	return w.ResponseWriter.Send(event)
}

func (w *writer) filterListing(data []byte) ([]byte, error) {
	if !w.mayListTasks(data) {
		return data, nil
	}
	m := wire.Message{Raw: data}
	listed := m.Get("result.tasks").Array()
	own, err := w.layer.keepOwn(w.ctx, w.call, listed, "taskId")
	if err != nil || len(own) == len(listed) {
		return data, err
	}
	return m.With("result.tasks", jsonArray(own)).Raw, nil
}

// mayHearOf reports whether the caller gets a notification or a question about a task.
func (w *writer) mayHearOf(id wire.TaskID) bool {
	ownership, err := w.layer.ownership(w.ctx, w.call, id)
	switch {
	case ownership != taskowner.Unrecorded:
		return ownership == taskowner.Own
	case err != nil:
		return false
	case w.call.Message.AsksForTask():
		return true // the message has come ahead of the answer that announces the task
	}
	deadline := w.layer.ownerDeadline(id)
	for err == nil && ownership == taskowner.Unrecorded && time.Now().Before(deadline) {
		if err = clock.Sleep(w.ctx, ownerPoll); err == nil {
			ownership, err = w.layer.ownership(w.ctx, w.call, id)
		}
	}
	return ownership == taskowner.Own
}

// ownerDeadline returns until when streams wait for a task's owner. A task that never gets one holds them up only once.
func (l *Layer) ownerDeadline(id wire.TaskID) time.Time {
	key := sha256.Sum256([]byte(id))
	deadline, known := l.ownerDeadlines.Get(key)
	if !known {
		deadline = time.Now().Add(ownerWait)
		l.ownerDeadlines.Put(key, deadline)
	}
	return deadline
}
