// Package percaller keeps each caller's own credentials for the upstreams that have credentials: per_caller.
//
// A caller's account at an upstream is an oauth.SignIn like the operator's, stored in the caller's own records.
// A secret for caller_headers is kept there as a token that never expires. An instance keeps
// its copy of an account until the revocation list says that the caller's credentials have changed.
package percaller

import (
	"context"
	"maps"
	"slices"
	"sync"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/boundedmap"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/revocation"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/upstream/oauth"
)

// Service is what the accounts at all upstreams share.
type Service struct {
	Store       callerdata.Store
	Revocations *revocation.List
	Keys        secret.Keyring

	// unsaved holds, as keys, each *oauth.SignIn that may have a token which the store did not take.
	unsaved sync.Map
}

// Flush stores the tokens that were issued while the store was unavailable.
func (s *Service) Flush(ctx context.Context) {
	var pending []*oauth.SignIn
	for key := range s.unsaved.Range {
		if signIn, ok := key.(*oauth.SignIn); ok {
			pending = append(pending, signIn)
		}
	}
	for _, signIn := range pending {
		s.unsaved.Delete(signIn) // SaveToken adds it again if the flush fails
		signIn.Flush(ctx)
	}
}

// Upstream describes where callers have accounts.
type Upstream struct {
	// Operator is the operator's sign-in. Callers' sign-ins have its settings, and share its registered client.
	Operator *oauth.SignIn
	// Headers are the upstream's caller_headers. Without any, callers sign in with OAuth.
	Headers map[string]string
	// Trusted is set for an upstream from the config file, which keeps its accounts when its config.Connection.Readers change.
	Trusted bool
}

// Accounts are the callers' accounts at one upstream.
type Accounts struct {
	service  *Service
	upstream Upstream

	mu       sync.Mutex
	byCaller boundedmap.Map[session.Caller, *Account]
}

// At returns the accounts at an upstream.
func (s *Service) At(u Upstream) *Accounts { return &Accounts{service: s, upstream: u} }

// Of returns a caller's account, whether or not the caller has connected it. It does not ask the store.
func (all *Accounts) Of(caller session.Caller) *Account {
	all.mu.Lock()
	defer all.mu.Unlock()
	a, known := all.byCaller.Get(caller)
	if !known {
		a = all.newAccount(caller)
		all.byCaller.Put(caller, a)
	}
	return a
}

func (all *Accounts) newAccount(caller session.Caller) *Account {
	operator := all.upstream.Operator
	r := &record{
		service: all.service, ref: callerdata.Ref{Caller: caller, Kind: callerdata.Credentials, Name: string(operator.Key)},
		changes: all.service.Revocations.Follow(revocation.Credentials(string(caller))), operator: operator,
	}
	r.signIn = operator.For(oauth.Owner{Caller: string(caller), Trusted: all.upstream.Trusted, EntersSecret: len(all.upstream.Headers) > 0}, r, r)
	return &Account{record: r, headers: all.upstream.Headers}
}

// Connected returns, for each of the callers in turn, the upstreams at which it has credentials.
func (s *Service) Connected(ctx context.Context, callers ...session.Caller) ([][]breaker.Key, error) {
	stored, err := s.Store.All(ctx, callerdata.Credentials, callers...)
	connected := make([][]breaker.Key, len(stored))
	for i, records := range stored {
		for _, key := range slices.Sorted(maps.Keys(records)) {
			if decode(records[key]).Held {
				connected[i] = append(connected[i], breaker.Key(key))
			}
		}
	}
	return connected, err
}

// EraseAt removes every caller's account at an upstream that is being removed, under any url that it has had.
func (s *Service) EraseAt(ctx context.Context, upstream string) error {
	return callerdata.Each(ctx, s.Store, callerdata.Credentials, func(ref callerdata.Ref, text string) error {
		if breaker.Key(ref.Name).Name() != upstream {
			return nil
		}
		return callerdata.Remove(ctx, s.Store, ref, text)
	})
}
