package statestore

import (
	"context"
	"encoding/json"

	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/upstream/state"
)

// AppendAudit implements audit.Store.
func (s *Store) AppendAudit(ctx context.Context, e audit.Entry) error {
	keys := []string{s.keys.audit(), s.keys.auditReceipt(e.ID)}
	e.ID = ""                  // the stream gives it one
	body, _ := json.Marshal(e) //nolint:errchkjson // strings, and a time from the clock
	_, err := s.query(ctx, "audit/append", keys, decimal(audit.MaxEntries), string(body))
	return err
}

// Audit returns a range of the audit trail.
func (s *Store) Audit(ctx context.Context, span state.Range) (entries []audit.Entry, err error) {
	records, err := s.readStream(ctx, s.keys.audit(), span)
	for _, f := range records {
		entry := decode[audit.Entry](f["body"])
		entry.ID = f["id"]
		entries = append(entries, entry)
	}
	return entries, err
}
