package concurrency

import (
	"slices"

	"example.com/breakwater/internal/fleet/session"
)

const (
	// MaxWaiting bounds the calls that wait for one upstream on one instance.
	MaxWaiting = 2000
	// AlwaysWaiting is how many calls each caller may have in a full queue, so that no caller can shut the others out.
	AlwaysWaiting = 20
)

// queue holds waiting calls by caller. The zero value is empty.
type queue struct {
	// lines has one line for each caller with waiting calls, in the order of their turns.
	lines  []*line
	length int
}

type line struct {
	caller session.Caller
	calls  []*Permit
}

func (q *queue) lineOf(caller session.Caller) int {
	return slices.IndexFunc(q.lines, func(l *line) bool { return l.caller == caller })
}

// add reports false if the queue is full.
func (q *queue) add(p *Permit, urgent bool) bool {
	i := q.lineOf(p.Caller)
	if i < 0 {
		i, q.lines = len(q.lines), append(q.lines, &line{caller: p.Caller})
	}
	l, position := q.lines[i], 0
	if q.length >= MaxWaiting && len(l.calls) >= AlwaysWaiting {
		return false
	}
	if !urgent {
		position = len(l.calls)
	}
	l.calls, q.length = slices.Insert(l.calls, position, p), q.length+1
	return true
}

func (q *queue) remove(p *Permit) {
	i := q.lineOf(p.Caller)
	l := q.lines[i]
	l.calls, q.length = slices.DeleteFunc(l.calls, func(other *Permit) bool { return other == p }), q.length-1
	if len(l.calls) == 0 {
		q.lines = slices.Delete(q.lines, i, i+1)
	}
}

// serve removes a call, and moves its caller to the back of the queue.
func (q *queue) serve(p *Permit) {
	i := q.lineOf(p.Caller)
	l := q.lines[i]
	q.lines = append(slices.Delete(q.lines, i, i+1), l)
	q.remove(p)
}

// front returns the next calls to be served, one of each caller in turn: at most perCaller of each caller, and total in all.
func (q *queue) front(perCaller, total int) (calls []*Permit) {
	for depth := 0; depth < perCaller && len(calls) < min(total, q.length); depth++ {
		for _, l := range q.lines {
			if depth < len(l.calls) && len(calls) < total {
				calls = append(calls, l.calls[depth])
			}
		}
	}
	return calls
}

// refuseAll tells each call, once, that it has to wait.
func (q *queue) refuseAll() {
	for _, l := range q.lines {
		for _, p := range l.calls {
			if !p.wasRefused {
				p.wasRefused = true
				close(p.refused)
			}
		}
	}
}
