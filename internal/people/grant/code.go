package grant

import (
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"

	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/oauthclient"
)

const codeLifetime = 5 * time.Minute

// code is the content of an authorization code.
type code struct {
	Person    session.Caller       `json:"person"`
	Grant     string               `json:"grant"`
	Redirect  oauthclient.Redirect `json:"redirect"`
	Challenge string               `json:"challenge"`
}

// Redemption is a request for a grant's first tokens.
type Redemption struct {
	Request
	Code, Verifier string
	// Redirect may be "", as OAuth 2.1 allows.
	Redirect string
}

// Redeem returns the tokens for a code. A second use of the code ends the grant, since one of its users has stolen it.
func (s *Service) Redeem(ctx context.Context, q Redemption) (Tokens, error) {
	c, err := s.sealer().openCode(q.Code)
	switch {
	case err != nil:
		return Tokens{}, err
	case oauth2.S256ChallengeFromVerifier(q.Verifier) != c.Challenge:
		return Tokens{}, Invalid("code_verifier does not match the code_challenge")
	case q.Redirect != "" && q.Redirect != string(c.Redirect):
		return Tokens{}, Invalid("redirect_uri is not that of the authorization request")
	}
	for range maxTries {
		if tokens, err := s.redeem(ctx, c, q.Request); !errors.Is(err, callerdata.ErrOvertaken) {
			return tokens, err
		}
	}
	return Tokens{}, ErrBusy
}

func (s *Service) redeem(ctx context.Context, c code, q Request) (Tokens, error) {
	r, err := s.records().read(ctx, refOf(c.Person, c.Grant))
	if err == nil {
		err = q.check(r.Client.ID, r.Resource)
	}
	switch {
	case err != nil:
		return Tokens{}, err
	case r.Serial > 0:
		return Tokens{}, s.refuse(ctx, r, "the code has been used before")
	case !s.Now().Before(r.ends()):
		return Tokens{}, Invalid("the code has expired")
	}
	r.Serial = 1
	if err := s.records().save(ctx, r, ""); err != nil {
		return Tokens{}, err
	}
	s.Audit.Record(ctx, r.auditEntry(audit.ClientSignedIn, "for "+string(r.Resource)))
	return s.issue(r.refreshToken(), q)
}

// refuse ends a grant, and returns the reason for its client.
func (s *Service) refuse(ctx context.Context, r record, reason string) error {
	if err := s.end(context.WithoutCancel(ctx), r, reason); err != nil {
		s.Log.Error("a client's sign-in could not be ended", "caller", r.Person.Name, "error", err)
	}
	return Invalid(reason + ", so the sign-in has ended")
}
