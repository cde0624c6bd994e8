package callhistory

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/request/call"
)

// These limits are in slots.
const (
	// MaxChunk bounds one Chunk, and maxBatch one write.
	MaxChunk, maxBatch = 256, 4096
	// flushThreshold is the size at which the queue is written at once. A shorter queue waits for the next write of the traffic counts.
	flushThreshold = 1000
	// maxPending bounds what an instance holds while the store is unavailable.
	maxPending = 20_000
)

const (
	// retryAfter is the pause after a write has failed.
	retryAfter = time.Second
	// maxUndos is enough for the calls in flight when the store goes down. Later writes fail without being sent, and need no Undo.
	maxUndos = 200
)

// Chunk is consecutive lines, which are stored as one entry.
type Chunk struct {
	// Last is the number of the last line. The store sets it.
	Last  int64
	Slots int
	Text  string
}

// Kind says what a batch is for. The store's script knows its values.
type Kind string

// The kinds.
const (
	Ended Kind = ""
	// Start has the one record of a strict call that is about to be sent.
	Start Kind = "start"
	// Undo takes back the Start with the same ID. That write has failed, but may still have been stored, or be stored later.
	Undo Kind = "undo"
)

// Batch is one write. The zero value has nothing to write.
type Batch struct {
	// ID stays the same when the write is repeated.
	ID     string
	At     time.Time
	Limit  int
	Chunks []Chunk
	// Replaces holds the numbers of the unfinished records whose calls end in this batch.
	Replaces []int64
	Kind     Kind
	// Dropped counts the records for which the instance had no room.
	Dropped int64
}

// Writer stores a batch at once, and returns the number of its last line.
type Writer interface {
	AppendCalls(ctx context.Context, b Batch) (last int64, _ error)
}

// pending is a record that has yet to be stored.
type pending struct {
	line string
	// replaces is the number of the call's unfinished record, or zero.
	replaces int64
}

// expendable reports whether the record may be dropped to make room for a failure.
func (p pending) expendable() bool { return p.replaces == 0 && strings.HasPrefix(p.line, succeeded) }

// Recorder holds an instance's records until they are taken to be stored.
type Recorder struct {
	Store Writer
	Keys  secret.Keyring
	Now   func() time.Time

	settings atomic.Pointer[config.History]

	mu    sync.Mutex
	queue []pending
	// slots is the size of queue, and expendable the number of successes in it.
	slots, expendable int
	// leftOver is set if the last batch had no room for the whole queue.
	leftOver bool
	// unsent are the batches that the store has not taken, as of failedAt.
	unsent   []Batch
	failedAt time.Time
	// unreported is the part of dropped that no batch has carried yet.
	dropped, unreported int64
}

// Apply makes a config the current one. It has to be called before any other method.
func (r *Recorder) Apply(settings config.History) { r.settings.Store(&settings) }

// Settings returns the current config.
func (r *Recorder) Settings() *config.History { return r.settings.Load() }

// RecordStart stores that a call is about to be sent, and returns the number of that record.
func (r *Recorder) RecordStart(ctx context.Context, report call.Report) (int64, error) {
	report.Outcome, report.Executed = Unfinished, call.ExecutedUnknown
	now := r.Now()
	line := encode(now, &report, r.Keys)
	start := Batch{ID: rand.Text(), Kind: Start, At: now, Limit: r.Settings().Limit, Chunks: []Chunk{{Slots: slotsOf(line), Text: line}}}
	number, err := r.Store.AppendCalls(ctx, start)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && len(r.unsent) < maxUndos {
		r.unsent = append(r.unsent, Batch{ID: start.ID, Kind: Undo})
	}
	return number, err
}

// Add records a request that has ended. Handshakes, listings and pings are recorded only if they have gone wrong.
func (r *Recorder) Add(now time.Time, report *call.Report) {
	if r.Settings().Limit == 0 || !report.IsCall() && !report.WentWrong() {
		return
	}
	p := pending{encode(now, report, r.Keys), report.StartRecord}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots >= maxPending && !p.expendable() {
		r.dropOldestSuccesses()
	}
	if r.slots >= maxPending {
		r.countDropped()
		return
	}
	r.queue = append(r.queue, p)
	r.account(p, +1)
}

// account updates the counters when a record joins the queue (+1) or leaves it (-1). The lock must be held.
func (r *Recorder) account(p pending, sign int) {
	r.slots += sign * slotsOf(p.line)
	if p.expendable() {
		r.expendable += sign
	}
}

func (r *Recorder) countDropped() { r.dropped, r.unreported = r.dropped+1, r.unreported+1 }

// dropOldestSuccesses makes room for many records at once, since each call of it goes through the whole queue.
func (r *Recorder) dropOldestSuccesses() {
	if r.expendable == 0 {
		return
	}
	r.queue = slices.DeleteFunc(r.queue, func(p pending) bool {
		drop := p.expendable() && r.slots > maxPending-flushThreshold
		if drop {
			r.account(p, -1)
			r.countDropped()
		}
		return drop
	})
}

// Dropped returns how many records this instance has had no room for.
func (r *Recorder) Dropped() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped
}

// Due reports whether there are records that should not wait for the next write that is made anyway.
func (r *Recorder) Due(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unsent) > 0 {
		return now.Sub(r.failedAt) >= retryAfter
	}
	return r.slots >= flushThreshold || r.leftOver
}

// Take returns the next batch, and the function to call with the outcome of its write.
func (r *Recorder) Take(now time.Time) (b Batch, done func(error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unsent) > 0 {
		b, r.unsent = r.unsent[0], r.unsent[1:]
	} else if len(r.queue) > 0 {
		b = r.newBatch(now)
	}
	r.leftOver = len(r.queue) > 0
	return b, func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil && b.ID != "" {
			r.unsent, r.failedAt = append(r.unsent, b), r.Now()
		}
	}
}

func (r *Recorder) newBatch(now time.Time) Batch {
	b := Batch{ID: rand.Text(), At: now, Limit: r.Settings().Limit, Dropped: r.unreported}
	r.unreported = 0
	rest := r.queue
	for len(rest) > 0 && len(b.Chunks) < maxBatch/MaxChunk {
		lines, slots := make([]string, 0, min(len(rest), MaxChunk)), 0
		for ; len(rest) > 0 && slots+slotsOf(rest[0].line) <= MaxChunk; rest = rest[1:] {
			p := rest[0]
			lines, slots = append(lines, p.line), slots+slotsOf(p.line)
			r.account(p, -1)
			if p.replaces != 0 {
				b.Replaces = append(b.Replaces, p.replaces)
			}
		}
		b.Chunks = append(b.Chunks, Chunk{Slots: slots, Text: strings.Join(lines, "")})
	}
	r.queue = slices.Delete(r.queue, 0, len(r.queue)-len(rest))
	return b
}
