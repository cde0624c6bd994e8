package upstream

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"example.com/breakwater/internal/protocol/wire"
)

// Authorizer adds credentials that change from one request to the next.
type Authorizer interface {
	// Authorize may replace the request's Header and URL, but not modify them. Its error is an *Error.
	Authorize(ctx context.Context, req *http.Request, body []byte) error
}

// Renewer is an Authorizer that can act on an upstream's refusal.
type Renewer interface {
	Authorizer
	// Refused reports whether other credentials are now at hand. Its error is an *Error.
	Refused(ctx context.Context, refusal Refusal) (again bool, err error)
	// Scrub hides its secrets in text.
	Scrub(text string) string
}

// Refusal is a 401, or a 403 that asks for more scope.
type Refusal struct {
	Challenge
	// Sent is the Authorization header of the request.
	Sent string
	// Earlier counts the refusals of this request so far. At MaxRefusals it is not sent again.
	Earlier int
}

// MaxRefusals allows for a token from another instance that has died too, before a new one.
const MaxRefusals = 2

// Challenge is what an upstream says about signing in to it.
type Challenge struct {
	// Bearer is set if it asks for a token at all.
	Bearer            bool   `json:"bearer,omitempty"`
	ResourceMetadata  string `json:"resource_metadata,omitempty"`
	Scope             string `json:"scope,omitempty"`
	InsufficientScope bool   `json:"-"`
}

// challengePart is a scheme, or a parameter with its value.
var challengePart = regexp.MustCompile(`([\w.-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

func challengeOf(header http.Header) (c Challenge) {
	const longest = 4 << 10
	bearer := false
	// AWS's front doors rename the header.
	for _, line := range slices.Concat(header["Www-Authenticate"], header["X-Amzn-Remapped-Www-Authenticate"]) {
		for _, part := range challengePart.FindAllStringSubmatch(line[:min(len(line), longest)], -1) {
			switch name, value := strings.ToLower(part[1]), strings.ReplaceAll(part[2], `\`, "")+part[3]; {
			case part[0] == part[1]:
				bearer = name == "bearer"
				c.Bearer = c.Bearer || bearer
			case !bearer:
			case name == "resource_metadata":
				c.ResourceMetadata = value
			case name == "scope":
				c.Scope = value
			case name == "error":
				c.InsufficientScope = value == "insufficient_scope"
			}
		}
	}
	return c
}

// exchange sends a request, and again if its token was rejected and there is another.
func (c *Client) exchange(ctx context.Context, method string, header http.Header, body []byte) (*Response, error) {
	renewer, renews := c.authorizer.(Renewer)
	for earlier := 0; ; earlier++ {
		res, err := c.follow(ctx, c.authorizer, method, header, body)
		if err != nil || !renews || res.http.StatusCode != http.StatusUnauthorized && res.http.StatusCode != http.StatusForbidden {
			return res, err
		}
		refusal := Refusal{challengeOf(res.http.Header), res.http.Request.Header.Get("Authorization"), earlier}
		if res.http.StatusCode == http.StatusForbidden && !refusal.InsufficientScope {
			return res, nil
		}
		again, err := renewer.Refused(ctx, refusal)
		if err == nil && (!again || earlier == MaxRefusals) {
			return res, nil
		}
		if _ = res.discard(); err != nil {
			return nil, withoutCredentials(ctx, err)
		}
	}
}

// withoutCredentials keeps the time that credentials took from being held against the upstream.
func withoutCredentials(ctx context.Context, err error) error {
	if ctx.Err() != nil && AsError(context.Cause(ctx)) == nil {
		return Interrupted(ctx, false)
	}
	return err
}

// Challenge asks the upstream, without a token, how to sign in. One that lets the request through gives the zero value.
func (c *Client) Challenge(ctx context.Context) (Challenge, error) {
	header := c.headerFor(Session{Version: wire.LatestModern}, http.Header{mcp.HeaderMethod: {string(wire.Discover)}})
	header["Accept"], header["Content-Type"] = acceptEither, contentJSON
	request := wire.NewRequest("0", wire.Discover, `{"_meta":`+ownMeta(wire.LatestModern)+`}`)
	res, err := c.follow(ctx, nil, http.MethodPost, header, request.Raw)
	if err != nil {
		return Challenge{}, err
	}
	_ = res.discard()
	return challengeOf(res.http.Header), nil
}
