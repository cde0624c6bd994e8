package grant

import (
	"context"
	"errors"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
)

// End ends one of a person's grants, if there is one with that id. The reason goes into the audit trail.
func (s *Service) End(ctx context.Context, person session.Caller, id, reason string) error {
	r, err := s.records().read(ctx, refOf(person, id))
	if errors.Is(err, ErrEnded) {
		return nil
	} else if err != nil {
		return err
	}
	return s.end(ctx, r, reason)
}

// EndAll ends all of a person's grants.
func (s *Service) EndAll(ctx context.Context, person session.Caller, reason string) error {
	live, _, err := s.records().all(ctx, person)
	for _, r := range live {
		err = errors.Join(err, s.end(ctx, r, reason))
	}
	return err
}

// Revoke ends the grant of an access token or a refresh token. Any other text is ignored (RFC 7009).
func (s *Service) Revoke(ctx context.Context, token string) error {
	const reason = "its client has revoked it"
	if caller.IsAccessToken(token) {
		if t, err := s.Callers.OpenToken(token); err == nil {
			return s.End(ctx, t.Person.Name, t.Grant, reason)
		}
	} else if t, err := s.sealer().openRefreshToken(token); err == nil {
		return s.End(ctx, t.Person.Name, t.Grant, reason)
	}
	return nil
}

// end stops the access tokens first. If removing the record then fails, the person still sees the grant, and can try again.
func (s *Service) end(ctx context.Context, r record, reason string) error {
	if err := s.Revocations.Revoke(ctx, revocation.Grant(r.ID)); err != nil {
		return err
	}
	s.Audit.Record(ctx, r.auditEntry(audit.ClientRevoked, reason))
	return callerdata.Remove(ctx, s.Store, r.ref(), r.stored)
}
