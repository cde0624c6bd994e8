// Package grant keeps the grants: each is one person's consent to one client, and the tokens that come from it.
//
// The store has one sealed record for each grant, and no token. Codes and tokens are sealed too, and say which grant
// they belong to. A refresh token has a serial number, so that the record can tell the current one from those it has replaced.
package grant

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
	"example.com/breakwater/internal/people/oauthclient"
	"example.com/breakwater/internal/people/sso"
)

// MaxPerCaller is how many grants a person can have. Beyond that, a new grant ends the least recently used one.
const MaxPerCaller = 50

// Provider is the part of *sso.Provider that a refresh needs.
type Provider interface {
	Recheck(ctx context.Context, last sso.Login) (sso.Login, error)
}

// Service issues, refreshes and ends grants.
type Service struct {
	Store       callerdata.Store
	Revocations *revocation.List
	Callers     *caller.Directory
	Provider    Provider
	Keys        secret.Keyring
	Now         func() time.Time
	Log         *slog.Logger
	Audit       *audit.Trail
}

func (s *Service) records() recordStore { return recordStore{s.Store, s.Keys, s.Now} }

func (s *Service) sealer() sealer { return sealer{s.Keys, s.Callers.PublicURL} }

// Client is the program that holds a grant.
type Client struct {
	ID   oauthclient.Fingerprint `json:"id"`
	Name string                  `json:"name,omitempty"`
	// Destination is where its code was sent.
	Destination string `json:"destination"`
}

// Grant is the part of a grant that its person is shown.
type Grant struct {
	ID       string          `json:"-"`
	Client   Client          `json:"client"`
	Resource caller.Resource `json:"resource"`
	Began    time.Time       `json:"began"`
	// Checked is when the provider last confirmed that the person may sign in. It is asked at each refresh.
	Checked time.Time `json:"checked"`
}

// Consent is what a person has allowed a client.
type Consent struct {
	Client   Client               `json:"client"`
	Resource caller.Resource      `json:"resource"`
	Redirect oauthclient.Redirect `json:"redirect"`
	// Challenge is the client's PKCE challenge, made with S256.
	Challenge string `json:"challenge"`
}

// Begin stores a new grant, and returns the code for which its client gets the first tokens.
func (s *Service) Begin(ctx context.Context, consent Consent, login sso.Login) (string, error) {
	now := s.Now()
	r := record{
		Grant:  Grant{ID: rand.Text(), Client: consent.Client, Resource: consent.Resource, Began: now, Checked: now},
		Person: login.Person, ProviderToken: login.RefreshToken,
	}
	if err := s.makeRoom(ctx, r.Person.Name); err != nil {
		return "", err
	}
	if err := s.records().save(ctx, r, ""); err != nil {
		return "", err
	}
	if r.ProviderToken == "" {
		s.Log.Warn("the provider gave no refresh token, so the person has to sign in again in an hour; allow offline_access there, or set sso.auth_params", "caller", r.Person.Name)
	}
	return s.sealer().sealCode(code{r.Person.Name, r.ID, consent.Redirect, consent.Challenge})
}

// makeRoom removes a person's grants that have ended, and ends others until one more fits.
func (s *Service) makeRoom(ctx context.Context, person session.Caller) error {
	live, dead, err := s.records().all(ctx, person)
	for _, r := range dead {
		err = errors.Join(err, callerdata.Remove(ctx, s.Store, refOf(person, r.ID), r.stored))
	}
	for _, r := range live[min(len(live), MaxPerCaller-1):] {
		err = errors.Join(err, s.end(ctx, r, "the person has too many clients"))
	}
	return err
}

// List returns the grants for which a person's clients have tokens, the most recently used first.
func (s *Service) List(ctx context.Context, person session.Caller) ([]Grant, error) {
	live, _, err := s.records().all(ctx, person)
	return redeemed(live), err
}

// Counts returns how many grants List would return for each of the people, in their order.
func (s *Service) Counts(ctx context.Context, people ...session.Caller) ([]int, error) {
	stored, err := s.Store.All(ctx, callerdata.Grants, people...)
	counts := make([]int, len(stored))
	for i := range stored {
		live, _ := s.records().openAll(people[i], stored[i])
		counts[i] = len(redeemed(live))
	}
	return counts, err
}

func redeemed(records []record) (grants []Grant) {
	for _, r := range records {
		if r.Serial > 0 {
			grants = append(grants, r.Grant)
		}
	}
	return grants
}

// Reseal encrypts every grant with the first key, and returns how many it has changed. A grant that no key opens has ended anyway.
func (s *Service) Reseal(ctx context.Context) (count int, _ error) {
	err := callerdata.Each(ctx, s.Store, callerdata.Grants, func(ref callerdata.Ref, text string) error {
		changed, err := callerdata.Rewrite(ctx, s.Store, ref, text, func(text string) (string, error) { return s.Keys.Reseal(text, labelOf(ref)) })
		if changed {
			count++
		}
		if errors.Is(err, secret.ErrWrongKey) {
			return nil
		}
		return err
	})
	return count, err
}

// LastSeen returns a person as the provider has last described them. It fails with ErrEnded if they have no grant.
func (s *Service) LastSeen(ctx context.Context, name session.Caller) (caller.Person, error) {
	live, _, err := s.records().all(ctx, name)
	if len(live) == 0 {
		return caller.Person{}, cmp.Or(err, error(ErrEnded))
	}
	return live[0].Person, nil
}
