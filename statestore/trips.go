package statestore

import (
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Only a few round trips are under way at once. Requests that find all of them taken share the next. So a burst
// needs no more connections than a quiet hour, and the wait for one is not mistaken for Redis's silence.
const (
	maxTrips = 8
	// maxCost bounds the steps that share a round trip, so that it ends well within its timeout.
	maxCost = 512
	// maxQueueWait bounds the wait for a round trip, when Redis answers but cannot keep up.
	maxQueueWait = 5 * time.Second
)

var errBacklog = errors.New("more is asked of Redis than it can answer")

// request is the steps of one call of send, with their outcome.
type request struct {
	steps []step
	cmds  []*redis.Cmd
	err   error

	queuedAt time.Time
	done     chan struct{}
}

// tripQueue hands requests to send, several at a time if they have had to wait.
type tripQueue struct {
	send func(steps []step) ([]*redis.Cmd, error)

	mu      sync.Mutex
	free    int
	waiting []*request
}

func (q *tripQueue) do(steps []step) ([]*redis.Cmd, error) {
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		defer q.handOn()
		return q.send(steps)
	}
	r := &request{steps: steps, queuedAt: time.Now(), done: make(chan struct{})}
	q.waiting = append(q.waiting, r)
	q.mu.Unlock()
	<-r.done
	return r.cmds, r.err
}

// handOn gives a round trip that has ended to the requests that have waited longest.
func (q *tripQueue) handOn() {
	q.mu.Lock()
	defer q.mu.Unlock()
	var group []*request
	for cost := 0; len(q.waiting) > 0 && cost < maxCost; {
		r := q.waiting[0]
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		if time.Since(r.queuedAt) > maxQueueWait {
			r.err = errBacklog
			close(r.done)
			continue
		}
		group = append(group, r)
		for _, s := range r.steps {
			cost += s.cost()
		}
	}
	if group == nil {
		q.free++
		return
	}
	go q.sendTogether(group)
}

func (q *tripQueue) sendTogether(group []*request) {
	defer q.handOn()
	var steps []step
	for _, r := range group {
		steps = append(steps, r.steps...)
	}
	cmds, err := q.send(steps)
	for _, r := range group {
		if r.err = err; err == nil {
			r.cmds, cmds = cmds[:len(r.steps)], cmds[len(r.steps):]
		}
		close(r.done)
	}
}

// cost estimates the time that a step takes, with a small command as the unit.
func (s step) cost() int {
	const keysPerUnit, bytesPerUnit, largeReply = 8, 2 << 10, 64
	size := 0
	for _, arg := range s.args {
		size += len(arg)
	}
	if s.script == "key/read_hash" || s.script == "key/read_fields" { // a catalogue or an answer
		return largeReply
	}
	return 1 + len(s.keys)/keysPerUnit + size/bytesPerUnit
}

// Waiting returns how many requests are waiting for a round trip.
func (s *Store) Waiting() int {
	s.trips.mu.Lock()
	defer s.trips.mu.Unlock()
	return len(s.trips.waiting)
}
