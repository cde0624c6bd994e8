package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The methods of tasks. Revision 2025-11-25 has all but the last, and the extension of 2026-07-28 has get, cancel and update.
const (
	listTasks  Method = "tasks/list"
	getTask    Method = "tasks/get"
	cancelTask Method = "tasks/cancel"
	updateTask Method = "tasks/update"
)

const relatedTaskKey = "io.modelcontextprotocol/related-task"

var relatedTaskPath = "_meta." + gjson.Escape(relatedTaskKey) + ".taskId"

// TaskID names a task at the server that runs it.
type TaskID string

// ListsTasks reports whether a server may read the method as tasks/list.
func (m Method) ListsTasks() bool { return m.Resembles(listTasks) }

// NeedsTask reports whether a server may read the method as one that acts on one task.
func (m Method) NeedsTask() bool {
	return slices.ContainsFunc([]Method{getTask, TaskResult, cancelTask, updateTask}, m.Resembles)
}

// inTasks reports whether a server may read the method as one of tasks/*, known or not.
func (m Method) inTasks() bool {
	family, _, _ := strings.Cut(string(m), "/")
	return Method(family).Resembles("tasks")
}

// OnlyAboutTasks reports whether a client's message asks for nothing but tasks.
func (m Message) OnlyAboutTasks() bool {
	if m.Method != Listen {
		return m.Method.NeedsTask() || m.Method.ListsTasks()
	}
	wanted, err := strictMember(gjson.Parse(m.Params), "notifications")
	for key, value := range wanted.ForEach {
		if key.Str != "taskIds" && value.Type != gjson.False {
			return false
		}
	}
	return err == nil && wanted.Get("taskIds").IsArray()
}

// AsksForTask reports whether a client's request is to run as a task, in the way of revision 2025-11-25.
func (m Message) AsksForTask() bool { return gjson.Get(m.Params, "task").IsObject() }

// TargetTask returns the task that a client's tasks/* message acts on, or "" if it is another message or names none.
func (m Message) TargetTask() (TaskID, error) {
	if !m.Method.inTasks() {
		return "", nil
	}
	return taskIDIn(gjson.Parse(m.Params))
}

// RelatedTask returns the task that a client's message claims to be a part of, or "".
func (m Message) RelatedTask() (TaskID, error) {
	if !strings.Contains(m.Params, "related-task") && !strings.Contains(m.Params, `\u`) {
		return "", nil
	}
	meta := [...]member{{key: "_meta"}}
	if err := pick(gjson.Parse(m.Params), meta[:]); err != nil {
		return "", err
	}
	related, err := strictMember(meta[0].Result, relatedTaskKey)
	if err != nil {
		return "", err
	}
	return taskIDIn(related)
}

// taskIDIn reads a taskId. It refuses one that the gateway and a server could read differently.
func taskIDIn(object gjson.Result) (TaskID, error) {
	id, err := strictMember(object, "taskId")
	switch {
	case err != nil:
		return "", err
	case id.Exists() && id.Type != gjson.String:
		return "", &Error{Code: CodeInvalidParams, Message: `"taskId" must be a string`}
	case ambiguous(id):
		return "", errSurrogate("taskId")
	default:
		return TaskID(id.Str), nil
	}
}

// strictMember returns a member of an object, unless its key is repeated or in another letter case.
func strictMember(object gjson.Result, key string) (gjson.Result, error) {
	wanted := [...]member{{key: key}}
	if err := pick(object, wanted[:]); err != nil {
		return gjson.Result{}, err
	}
	if err := wanted[0].checkSpelling(); err != nil {
		return gjson.Result{}, err
	}
	return wanted[0].Result, nil
}

// MentionsTask is a quick test of what an upstream sent. If it is false, the message is about no task.
func MentionsTask(raw []byte) bool {
	return bytes.Contains(raw, []byte(`Id"`)) && bytes.Contains(raw, []byte(`"taskId"`)) // the first search is the faster by far
}

// ReportedTask returns the upstream's task that one of its messages is about, or "". An upstream's own tasks/*
// request is about a task of the client's.
func (m Message) ReportedTask() TaskID {
	switch {
	case m.Method.inTasks():
		return ""
	case strings.HasPrefix(string(m.Method), "notifications/tasks"):
		return TaskID(m.Param("taskId"))
	default:
		return TaskID(gjson.Get(m.Params, relatedTaskPath).Str)
	}
}

// CreatedTask returns the task that a response announces in place of a result, or "". ttl is in milliseconds, and zero for no limit.
func (m Message) CreatedTask() (id TaskID, ttl int64) {
	if m.Get("result.resultType").Str == "task" {
		return TaskID(m.Get("result.taskId").Str), m.Get("result.ttlMs").Int()
	}
	return TaskID(m.Get("result.task.taskId").Str), m.Get("result.task.ttl").Int()
}
