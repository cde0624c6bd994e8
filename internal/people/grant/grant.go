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
	"slices"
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

// MaxPerCaller is how many grants a person can have. A new one beyond that ends the one that has been unused longest.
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

// Client is the program that holds a grant.
type Client struct {
	ID   oauthclient.Fingerprint `json:"id"`
	Name string                  `json:"name,omitempty"`
	// Destination is where its code was sent.
	Destination string `json:"destination"`
}

// Grant is what a person is shown of one.
type Grant struct {
	ID       string          `json:"-"`
	Client   Client          `json:"client"`
	Resource caller.Resource `json:"resource"`
	Began    time.Time       `json:"began"`
	// Checked is when the provider last vouched for the person, which it is asked to do at each refresh.
	Checked time.Time `json:"checked"`
}

// record is a grant as it is stored.
type record struct {
	Grant
	Person caller.Person `json:"person"`
	// ProviderToken is the provider's refresh token. Without one, the grant ends when the provider's word is too old.
	ProviderToken string `json:"provider_token,omitempty"`
	// Serial is that of the current refresh token. It is 0 until the code has been redeemed.
	Serial int `json:"serial"`
	// Rotations are the times at which the latest refresh tokens were replaced, the last one last.
	Rotations []time.Time `json:"rotations,omitempty"`

	// stored is the sealed text that the record was read from, and "" for a new one.
	stored string
}

// ends returns when the grant ends, unless it is used before.
func (r record) ends() time.Time {
	switch {
	case r.Serial == 0:
		return r.Began.Add(codeLifetime)
	case r.ProviderToken == "":
		return r.Checked.Add(trustFor)
	default:
		return r.Checked.Add(callerdata.GrantLifetime)
	}
}

func (r record) ref() callerdata.Ref { return refOf(r.Person.Name, r.ID) }

func refOf(person session.Caller, id string) callerdata.Ref {
	return callerdata.Ref{Caller: person, Kind: callerdata.Grants, Name: id}
}

func labelOf(ref callerdata.Ref) string { return "grant:" + ref.Name + "\x00" + string(ref.Caller) }

// open returns ErrEnded if there is no record, or no key opens it.
func (s *Service) open(ref callerdata.Ref, stored string) (record, error) {
	r, err := secret.OpenJSON[record](s.Keys, stored, labelOf(ref))
	r.ID, r.stored = ref.Name, stored
	if err != nil {
		return r, ErrEnded
	}
	return r, nil
}

// save fails with callerdata.ErrOvertaken if the record has changed since it was read. It ends the holder's lease.
func (s *Service) save(ctx context.Context, r record, holder string) error {
	sealed, err := secret.SealJSON(s.Keys, r, labelOf(r.ref()))
	if err == nil {
		_, err = s.Store.Swap(ctx, r.ref(), callerdata.Change{Seen: r.stored, Next: sealed, Holder: holder})
	}
	return err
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
func (s *Service) Begin(ctx context.Context, consent Consent, login sso.Login) (code string, _ error) {
	now := s.Now()
	r := record{
		Grant:  Grant{ID: rand.Text(), Client: consent.Client, Resource: consent.Resource, Began: now, Checked: now},
		Person: login.Person, ProviderToken: login.RefreshToken,
	}
	if err := s.makeRoom(ctx, r.Person.Name); err != nil {
		return "", err
	}
	if err := s.save(ctx, r, ""); err != nil {
		return "", err
	}
	if r.ProviderToken == "" {
		s.Log.Warn("the provider gave no refresh token, so the person has to sign in again in an hour; allow offline_access there, or set sso.auth_params", "caller", r.Person.Name)
	}
	return s.sealCode(r, consent)
}

// makeRoom removes a person's grants that have ended, and ends others until one more fits.
func (s *Service) makeRoom(ctx context.Context, person session.Caller) error {
	live, dead, err := s.all(ctx, person)
	for _, r := range dead {
		err = errors.Join(err, callerdata.Remove(ctx, s.Store, refOf(person, r.ID), r.stored))
	}
	for _, r := range live[min(len(live), MaxPerCaller-1):] {
		err = errors.Join(err, s.end(ctx, r, "the person has too many clients"))
	}
	return err
}

func (s *Service) all(ctx context.Context, person session.Caller) (live, dead []record, _ error) {
	stored, err := s.Store.All(ctx, callerdata.Grants, person)
	if err != nil {
		return nil, nil, err
	}
	live, dead = s.openAll(person, stored[0])
	return live, dead, nil
}

// openAll returns a person's records. The live ones are in order, the most recently used first.
func (s *Service) openAll(person session.Caller, stored map[string]string) (live, dead []record) {
	for id, text := range stored {
		if r, err := s.open(refOf(person, id), text); err == nil && s.Now().Before(r.ends()) {
			live = append(live, r)
		} else {
			dead = append(dead, r)
		}
	}
	slices.SortFunc(live, func(a, b record) int { return cmp.Or(b.Checked.Compare(a.Checked), cmp.Compare(a.ID, b.ID)) })
	return live, dead
}

// List returns the grants for which a person's clients have tokens, the most recently used first.
func (s *Service) List(ctx context.Context, person session.Caller) ([]Grant, error) {
	live, _, err := s.all(ctx, person)
	return redeemed(live), err
}

// Counts returns, for each of the people in turn, the length of their List.
func (s *Service) Counts(ctx context.Context, people ...session.Caller) ([]int, error) {
	stored, err := s.Store.All(ctx, callerdata.Grants, people...)
	counts := make([]int, len(stored))
	for i := range stored {
		live, _ := s.openAll(people[i], stored[i])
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

// Reseal encrypts every grant with the first key, and returns how many it has changed. One that no key opens has ended anyway.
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
	live, _, err := s.all(ctx, name)
	if len(live) == 0 {
		return caller.Person{}, cmp.Or(err, error(ErrEnded))
	}
	return live[0].Person, nil
}
