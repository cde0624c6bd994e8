package grant_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/people/grant"
	"example.com/breakwater/internal/people/sso"
	"example.com/breakwater/internal/testing/peopletest"
)

var (
	ada     = peopletest.Staff("ada")
	request = grant.Request{Client: "editor"}
)

// vouching is a provider that always vouches.
type vouching struct{}

func (vouching) Recheck(_ context.Context, last sso.Login) (sso.Login, error) { return last, nil }

type fixture struct {
	peopletest.Instance
	*grant.Service
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	in := peopletest.New(t)
	return fixture{in, &grant.Service{
		Audit: in.Audit,
		Store: in.Store.CallerData(), Revocations: in.Callers.Revocations, Callers: in.Callers, Provider: vouching{}, Keys: in.Keys, Now: in.Clock.Now, Log: in.Log,
	}, t}
}

func (f fixture) signIn(providerToken string) grant.Tokens {
	consent := grant.Consent{Client: grant.Client{ID: request.Client}, Resource: caller.AllMCP, Challenge: oauth2.S256ChallengeFromVerifier("v")}
	code, err := f.Begin(f.t.Context(), consent, sso.Login{Person: ada, RefreshToken: providerToken})
	require.NoError(f.t, err)
	tokens, err := f.Redeem(f.t.Context(), grant.Redemption{Request: request, Code: code, Verifier: "v"})
	require.NoError(f.t, err)
	return tokens
}

func (f fixture) refresh(tokens grant.Tokens) grant.Tokens {
	tokens, err := f.Refresh(f.t.Context(), tokens.Refresh, request)
	require.NoError(f.t, err)
	return tokens
}

func TestOneClientTooManyEndsTheLongestUnused(t *testing.T) {
	f := newFixture(t)
	first, second := f.signIn("p"), f.signIn("p")
	first = f.refresh(first)
	for range grant.MaxPerCaller - 1 {
		f.signIn("p")
	}
	f.refresh(first)
	_, err := f.Service.Callers.Identify(t.Context(), second.Access)
	require.ErrorIs(t, err, caller.ErrRevoked)
	grants, err := f.List(t.Context(), ada.Name)
	require.NoError(t, err)
	require.Len(t, grants, grant.MaxPerCaller)
}

func TestWithoutTheProvidersRefreshTokenAGrantLastsAnHour(t *testing.T) {
	f := newFixture(t)
	tokens := f.signIn("")
	f.Clock.Advance(55 * time.Minute)
	tokens = f.refresh(tokens)
	require.InDelta(t, 5, tokens.Lifetime.Minutes(), 0.1)
	f.Clock.Advance(5 * time.Minute)
	_, err := f.Refresh(t.Context(), tokens.Refresh, request)
	require.ErrorContains(t, err, "expired")
}

func TestUnusedGrantEndsAndItsRecordIsRemoved(t *testing.T) {
	f := newFixture(t)
	used := f.signIn("p")
	f.signIn("p")
	for range 2 {
		f.Clock.Advance(callerdata.GrantLifetime - time.Hour)
		used = f.refresh(used)
	}
	f.signIn("p")
	stored, err := f.Service.Store.All(t.Context(), callerdata.Grants, ada.Name)
	require.NoError(t, err)
	require.Len(t, stored[0], 2)
}

func TestClientThatRefreshesInALoopIsSlowedButNotSignedOut(t *testing.T) {
	f := newFixture(t)
	tokens := f.signIn("p")
	for range 10 {
		tokens = f.refresh(tokens)
	}
	_, err := f.Refresh(t.Context(), tokens.Refresh, request)
	require.ErrorIs(t, err, grant.ErrBusy)
	f.Clock.Advance(grant.Grace)
	f.refresh(tokens)
}

func TestRefreshMayNarrowTheResourceOfOneAccessToken(t *testing.T) {
	f := newFixture(t)
	narrow, err := f.Refresh(t.Context(), f.signIn("p").Refresh, grant.Request{Client: request.Client, Resource: "/mcp/docs"})
	require.NoError(t, err)
	for token, want := range map[string]caller.Resource{narrow.Access: "/mcp/docs", f.refresh(narrow).Access: caller.AllMCP} {
		holder, err := f.Service.Callers.Identify(t.Context(), token)
		require.NoError(t, err)
		require.Equal(t, want, holder.Resource)
	}
	_, err = f.Refresh(t.Context(), narrow.Refresh, grant.Request{Client: request.Client, Resource: caller.AdminAndMCP})
	require.ErrorIs(t, err, grant.ErrOtherResource)
}
