package statestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/session"
)

// callerLeaseLifetime is longer than any lease on a caller's record.
const callerLeaseLifetime = 5 * time.Minute

// callerRecords is a hash of a caller's records, and one of the leases on them.
func (k keyspace) callerRecords(caller session.Caller, kind callerdata.Kind) []string {
	records := k.caller(caller) + string(kind)
	return []string{records, records + ":leases"}
}

// callerIndex is a sorted set of callers' names, and a hash of their emails. Neither has a lifetime.
func (k keyspace) callerIndex() []string {
	return []string{k.prefix + ":{callers}:names", k.prefix + ":{callers}:emails"}
}

// callerIndexReceipt lasts for seconds.
func (k keyspace) callerIndexReceipt(id string) string { return k.prefix + ":{callers}:receipt:" + id }

// CallerData is the part of the store that holds callers' grants and credentials.
func (s *Store) CallerData() callerdata.Store { return callerData{s} }

type callerData struct{ store *Store }

// ReadCallerRecord implements callerdata.Reader.
func (b *Batch) ReadCallerRecord(ref callerdata.Ref, done func(string, error)) {
	b.add(command(func(r reply, err error) { done(r.first(), err) }, "HGET", b.store.keys.callerRecords(ref.Caller, ref.Kind)[0], ref.Name))
}

// Claim implements callerdata.Store.
func (d callerData) Claim(ctx context.Context, ref callerdata.Ref, holder string, now, until time.Time) (text string, granted bool, err error) {
	if holder == "" {
		batch := d.store.Batch()
		batch.ReadCallerRecord(ref, func(t string, e error) { text, err = t, e })
		batch.Send(ctx)
		return text, false, err
	}
	f, err := d.store.run(ctx, "callerdata/claim", d.store.keys.callerRecords(ref.Caller, ref.Kind), ref.Name, holder, micros(now), micros(until), millis(callerLeaseLifetime))
	return f["text"], f["granted"] != "", err
}

// Swap implements callerdata.Store.
func (d callerData) Swap(ctx context.Context, ref callerdata.Ref, c callerdata.Change) (string, error) {
	if c.Seen == "" { // first, since a record that the index lacks would be missing from backups
		if err := d.Enlist(ctx, callerdata.Listed{Name: ref.Caller}); err != nil {
			return "", err
		}
	}
	var lifetime time.Duration
	if ref.Kind == callerdata.Grants {
		lifetime = callerdata.GrantLifetime
	}
	f, err := d.store.run(ctx, "callerdata/swap", d.store.keys.callerRecords(ref.Caller, ref.Kind), ref.Name, c.Seen, c.Next, c.Holder, millis(lifetime))
	if err == nil && f["text"] != c.Next {
		err = callerdata.ErrOvertaken
	}
	return f["text"], err
}

// All implements callerdata.Store.
func (d callerData) All(ctx context.Context, kind callerdata.Kind, callers ...session.Caller) (records []map[string]string, failure error) {
	records = make([]map[string]string, len(callers))
	steps := make([]step, len(callers))
	for i, caller := range callers {
		steps[i] = command(func(r reply, err error) {
			records[i], failure = r.fields(), cmp.Or(failure, err)
		}, "HGETALL", d.store.keys.callerRecords(caller, kind)[0])
	}
	d.store.send(ctx, steps...)
	return records, failure
}

// Enlist implements callerdata.Store.
func (d callerData) Enlist(ctx context.Context, caller callerdata.Listed) error {
	_, err := d.store.run(ctx, "callerdata/enlist", d.store.keys.callerIndex(), string(caller.Name), caller.Email)
	return err
}

// Page implements callerdata.Store.
func (d callerData) Page(ctx context.Context, after session.Caller, limit int) ([]callerdata.Listed, error) {
	names, err := d.store.plain(ctx, "ZRANGEBYLEX", d.store.keys.callerIndex()[0], "("+string(after), "+", "LIMIT", "0", decimal(limit))
	if err != nil {
		return nil, err
	}
	page := make([]callerdata.Listed, len(names))
	for i, name := range names {
		page[i].Name = session.Caller(name)
	}
	emails, err := d.Emails(ctx, callerdata.NamesOf(page)...)
	for i := range page {
		page[i].Email = emails[page[i].Name]
	}
	return page, err
}

// Emails implements callerdata.Store.
func (d callerData) Emails(ctx context.Context, callers ...session.Caller) (map[session.Caller]string, error) {
	if len(callers) == 0 {
		return nil, nil
	}
	args := []string{"HMGET", d.store.keys.callerIndex()[1]}
	for _, caller := range callers {
		args = append(args, string(caller))
	}
	found, err := d.store.plain(ctx, args...)
	emails := make(map[session.Caller]string, len(found))
	for i, email := range found {
		emails[callers[i]] = email
	}
	return emails, err
}

// Erase implements callerdata.Store.
func (d callerData) Erase(ctx context.Context, caller session.Caller) (listed bool, err error) {
	const receiptLifetime = 5 * time.Second
	keys := d.store.keys
	for _, kind := range []callerdata.Kind{callerdata.Grants, callerdata.Credentials} {
		if _, err := d.store.run(ctx, "key/delete", keys.callerRecords(caller, kind)[:1]); err != nil {
			return false, err
		}
	}
	f, err := d.store.run(ctx, "callerdata/delist", append(keys.callerIndex(), keys.callerIndexReceipt(rand.Text())), string(caller), millis(receiptLifetime))
	return f["listed"] != "", err
}
