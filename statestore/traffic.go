package statestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/breakwater/internal/operator/callhistory"
	"example.com/breakwater/internal/operator/traffic"
	"example.com/breakwater/internal/request/call"
)

// A minute of the whole gateway is a hash with a field for each BUCKET, RESULT, RESULT:UPSTREAM and saved:RESCUE.
// A minute of one upstream has a field for each "RESULT BUCKET TOOL", up to about maxToolFields.
const (
	savedPrefix   = "saved"
	maxToolFields = 1000
)

// AddCountsAndCalls adds an instance's counts and its records of calls. Either may be empty.
func (b *Batch) AddCountsAndCalls(tally traffic.Tally, calls callhistory.Batch, done func(error)) {
	if len(tally) > 0 || calls.ID != "" {
		b.add(b.store.trafficStep(b.store.hashesOf(tally), calls, func(_ reply, err error) { done(err) }))
	}
}

// AddMinute adds requests and failures to a minute of the whole gateway.
func (b *Batch) AddMinute(m traffic.Minute) {
	counts := map[string]int64{string(traffic.Failed): m.Errors}
	for bucket, n := range m.Calls {
		counts[decimal(bucket)] = n
	}
	b.add(b.store.trafficStep(increments{b.store.keys.minute(minuteOf(m.Start), ""): counts}, callhistory.Batch{}, nil))
}

// AppendCalls implements callhistory.Writer.
func (s *Store) AppendCalls(ctx context.Context, calls callhistory.Batch) (last int64, err error) {
	s.send(ctx, s.trafficStep(nil, calls, func(r reply, e error) { last, err = r.fields().int("last"), e }))
	return last, err
}

func (s *Store) trafficStep(hashes increments, calls callhistory.Batch, done func(reply, error)) step {
	keys := append([]string{s.keys.minuteReceipt(cmp.Or(calls.ID, rand.Text()))}, s.keys.calls()...)
	args := []string{
		micros(calls.At), decimal(calls.Limit), decimal(calls.Dropped), millis((traffic.Window + 5) * time.Minute), decimal(maxToolFields), traffic.OtherTools,
		string(calls.Kind), decimal(2 * len(calls.Chunks)),
	}
	for _, chunk := range calls.Chunks {
		args = append(args, decimal(chunk.Slots), chunk.Text)
	}
	args = append(args, decimal(len(calls.Replaces)))
	for _, number := range calls.Replaces {
		args = append(args, decimal(number))
	}
	for key, counts := range hashes {
		keys, args = append(keys, key), append(args, decimal(2*len(counts)))
		for field, n := range counts {
			args = append(args, field, decimal(n))
		}
	}
	return step{"traffic/add", keys, args, done}
}

// increments holds what to add to each field of each key.
type increments map[string]map[string]int64

func (s *Store) hashesOf(tally traffic.Tally) increments {
	hashes := increments{}
	for cell, n := range tally {
		add := func(upstream, field string) {
			key := s.keys.minute(cell.Minute, upstream)
			if hashes[key] == nil {
				hashes[key] = map[string]int64{}
			}
			hashes[key][field] += n
		}
		add("", decimal(cell.Bucket))
		if cell.Result != traffic.Fine {
			add("", string(cell.Result))
		}
		if cell.Rescue != "" {
			add("", savedPrefix+":"+string(cell.Rescue))
		}
		if cell.Upstream == "" {
			continue
		}
		add(cell.Upstream, string(cell.Result)+" "+decimal(cell.Bucket)+" "+cell.Tool)
		if cell.Result != traffic.Fine {
			add("", string(cell.Result)+":"+cell.Upstream)
		}
	}
	return hashes
}

// Minutes returns the whole gateway's counts of the window that ends with now, the oldest first.
func (s *Store) Minutes(ctx context.Context, now time.Time) ([]traffic.Minute, error) {
	return s.MinutesOf(ctx, "", now)
}

// MinutesOf is Minutes for one upstream, or with "" for the whole gateway.
func (s *Store) MinutesOf(ctx context.Context, upstream string, now time.Time) (minutes []traffic.Minute, err error) {
	minutes = make([]traffic.Minute, traffic.Window)
	keys := make([]string, len(minutes))
	for i := range minutes {
		minutes[i].Start = now.Truncate(time.Minute).Add(time.Duration(i+1-len(minutes)) * time.Minute)
		keys[i] = s.keys.minute(minuteOf(minutes[i].Start), upstream)
	}
	r, err := s.query(ctx, "traffic/read", keys)
	for i, f := range r.records() {
		if upstream == "" {
			readGatewayMinute(&minutes[i], f)
		} else {
			readUpstreamMinute(&minutes[i], f)
		}
	}
	return minutes, err
}

func readGatewayMinute(m *traffic.Minute, f fields) {
	m.Saved, m.Upstreams = map[call.Rescue]int64{}, map[string]traffic.Problems{}
	for bucket := range m.Calls {
		m.Calls[bucket] = f.int(decimal(bucket))
	}
	for field := range f {
		kind, name, hasName := strings.Cut(field, ":")
		switch {
		case kind == savedPrefix:
			m.Saved[call.Rescue(name)] = f.int(field)
		case hasName:
			problems := m.Upstreams[name]
			problems.Add(traffic.Result(kind), f.int(field))
			m.Upstreams[name] = problems
		default:
			m.Add(traffic.Result(kind), f.int(field))
		}
	}
}

func readUpstreamMinute(m *traffic.Minute, f fields) {
	m.Tools = map[string]traffic.Counts{}
	for field := range f {
		result, rest, _ := strings.Cut(field, " ")
		digits, tool, _ := strings.Cut(rest, " ")
		bucket, _ := strconv.Atoi(digits) // hashesOf has written it
		ofTool := m.Tools[tool]
		for _, counts := range []*traffic.Counts{&m.Counts, &ofTool} {
			counts.Add(traffic.Result(result), f.int(field))
			counts.Calls[min(bucket, traffic.Buckets-1)] += f.int(field)
		}
		if tool != "" {
			m.Tools[tool] = ofTool
		}
	}
}

// ReadCalls implements callhistory.Source.
func (s *Store) ReadCalls(ctx context.Context, w callhistory.Window) (callhistory.Found, error) {
	r, err := s.query(ctx, "traffic/read_calls", s.keys.calls(), slices.Concat([]string{decimal(w.High), decimal(w.Size), decimal(callhistory.MaxChunk)}, w.Needles)...)
	if err != nil {
		return callhistory.Found{}, err
	}
	records := r.records()
	found := callhistory.Found{Newest: records[0].int("newest"), Dropped: records[0].int("dropped"), Oldest: records[0].time("oldest")}
	for _, f := range records[1:] {
		found.Chunks = append(found.Chunks, callhistory.Chunk{Last: f.int("last"), Slots: int(f.int("slots")), Text: f["text"]})
	}
	return found, nil
}
