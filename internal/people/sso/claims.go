package sso

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"example.com/breakwater/internal/caller"
)

const (
	maxUserInfoSize = 1 << 20
	// maxSubjectSize is the limit of OpenID Connect.
	maxSubjectSize = 255

	errNoClaims    = Unavailable("the provider has not said who the person is")
	errOtherPerson = Refused("the provider has answered about another person")
)

// idToken returns the checked ID token of a token response, or nil if it has none.
func (c *client) idToken(ctx context.Context, token *oauth2.Token) (*oidc.IDToken, error) {
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return nil, nil
	}
	id, err := c.provider.Verifier(&oidc.Config{ClientID: c.settings.ClientID, Now: c.now}).Verify(c.context(ctx), raw)
	if err != nil {
		return nil, Unavailable(fmt.Sprintf("the provider's ID token is not valid: %.200s", err))
	}
	if id.Subject == "" || len(id.Subject) > maxSubjectSize {
		return nil, Unavailable(fmt.Sprintf("the provider's ID token needs a subject of 1 to %d characters", maxSubjectSize))
	}
	return id, nil
}

// describe returns the person with the given subject. It takes the email and the groups from
// the ID token, which may be nil. If either is missing, it asks the userinfo endpoint, since many providers give them only there.
func (c *client) describe(ctx context.Context, subject string, id *oidc.IDToken, token *oauth2.Token) (caller.Person, error) {
	var claims json.RawMessage
	if id != nil {
		if id.Subject != subject || id.Claims(&claims) != nil {
			return caller.Person{}, errOtherPerson
		}
	}
	person, hasGroups := c.personIn(claims), caller.Claim(claims, c.settings.GroupsClaim).Exists()
	if person.Email != "" && hasGroups {
		return person, nil
	}
	info, err := c.userInfo(ctx, token)
	switch {
	case err != nil && !hasGroups: // without the groups, the person would seem to have lost them
		return person, err
	case info == nil && id == nil:
		return person, errNoClaims
	case info == nil:
		return person, nil
	case gjson.GetBytes(info, "sub").String() != subject:
		return person, errOtherPerson
	}
	more := c.personIn(info)
	if hasGroups {
		more.Groups = person.Groups
	}
	more.Email = cmp.Or(person.Email, more.Email)
	return more, nil
}

func (c *client) personIn(claims []byte) caller.Person {
	return caller.PersonIn(claims, c.settings.Issuer, c.settings.GroupsClaim, c.settings.Groups)
}

// userInfo returns nil if the provider has no such endpoint, or refuses the token there.
// It does not use package oidc, whose errors do not tell such a refusal from an outage.
func (c *client) userInfo(ctx context.Context, token *oauth2.Token) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.provider.UserInfoEndpoint(), nil)
	if err != nil || req.URL.Host == "" {
		return nil, nil
	}
	token.SetAuthHeader(req)
	res, err := c.http.Do(req)
	if err != nil {
		return nil, c.explain(err, token.AccessToken)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxUserInfoSize))
	switch {
	case err != nil:
		return nil, c.explain(err, token.AccessToken)
	case res.StatusCode >= http.StatusInternalServerError, res.StatusCode == http.StatusTooManyRequests:
		return nil, Unavailable(fmt.Sprintf("the provider's userinfo endpoint answered HTTP %d", res.StatusCode))
	case res.StatusCode != http.StatusOK || !gjson.ValidBytes(body):
		return nil, nil
	}
	return body, nil
}
