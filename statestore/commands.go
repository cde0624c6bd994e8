package statestore

import (
	"cmp"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// The reads that every call and every poll make are plain commands. A script would
// cost Redis several times the CPU, and hosted Redis bills one more command for it.

// command returns the step for a plain command, whose first argument is its one key.
func command(done func(reply, error), args ...string) step { return step{args: args, done: done} }

// replyOf returns the values in a reply, with nested lists flattened, and "" for each that is absent.
func replyOf(cmd *redis.Cmd) (values reply, _ error) {
	value, err := cmd.Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	return values.with(value), nil
}

func (r reply) with(value any) reply {
	switch value := value.(type) {
	case []any:
		r = slices.Grow(r, len(value))
		for _, item := range value {
			r = r.with(item)
		}
		return r
	case string:
		return append(r, value)
	case int64:
		return append(r, decimal(value))
	default:
		return append(r, "")
	}
}

// first returns the first value, or "" if there is none.
func (r reply) first() string {
	if len(r) == 0 {
		return ""
	}
	return r[0]
}

// read is a plain command whose reply is a part of a record.
type read struct {
	args []string
	// names are the fields that the values of the reply stand for. If it is nil, the reply has its own names.
	names []string
}

// gather makes the reads, and calls done with their replies as one record. They are not atomic.
func (b *Batch) gather(done func(fields, error), reads ...read) {
	record, left := make(fields, 32), len(reads)
	var failure error
	for _, part := range reads {
		b.addOnce(command(func(r reply, err error) {
			part.fill(record, r)
			failure, left = cmp.Or(failure, err), left-1
			if left == 0 {
				done(record, failure)
			}
		}, part.args...))
	}
}

func (part read) fill(record fields, r reply) {
	for i, value := range r {
		if part.names != nil {
			record[part.names[i]] = value
		} else if i%2 == 1 {
			record[r[i-1]] = value
		}
	}
}

// addOnce adds a plain command, or shares the reply of the same command earlier in the batch.
func (b *Batch) addOnce(s step) {
	i := slices.IndexFunc(b.steps, func(other step) bool { return other.script == "" && slices.Equal(other.args, s.args) })
	if i < 0 {
		b.add(s)
		return
	}
	earlier := b.steps[i].done
	b.steps[i].done = func(r reply, err error) {
		earlier(r, err)
		s.done(r, err)
	}
}
