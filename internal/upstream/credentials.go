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

// Renewer is an Authorizer that can get new credentials when the upstream refuses the current ones.
type Renewer interface {
	Authorizer
	// Refused reports whether the request should be sent again with other credentials. Its error is an *Error.
	Refused(ctx context.Context, refusal TokenRefusal) (again bool, err error)
	// Secrets returns the values that must not appear in an error.
	Secrets() []string
}

// TokenRefusal is a 401, or a 403 that asks for more scope.
type TokenRefusal struct {
	Challenge
	// Sent is the Authorization header of the request.
	Sent string
	// Earlier counts the refusals of this request so far. At MaxRefusals it is not sent again.
	Earlier int
}

// MaxRefusals allows two more tries: with the token that another instance has stored, and with a new one.
const MaxRefusals = 2

// Challenge is what an upstream's WWW-Authenticate header says about signing in.
type Challenge struct {
	// Bearer is set if it asks for a token at all.
	Bearer            bool   `json:"bearer,omitempty"`
	ResourceMetadata  string `json:"resource_metadata,omitempty"`
	Scope             string `json:"scope,omitempty"`
	InsufficientScope bool   `json:"-"`
}

// challengePart is a scheme, or a parameter with its value.
var challengePart = regexp.MustCompile(`([\w.-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

// ChallengeLines returns a response's WWW-Authenticate lines, also from under the name that AWS's front ends give that header.
func ChallengeLines(header http.Header) []string {
	return slices.Concat(header["Www-Authenticate"], header["X-Amzn-Remapped-Www-Authenticate"])
}

func challengeOf(header http.Header) (c Challenge) {
	const longest = 4 << 10
	scheme := ""
	for _, line := range ChallengeLines(header) {
		for _, part := range challengePart.FindAllStringSubmatch(line[:min(len(line), longest)], -1) {
			name, value := strings.ToLower(part[1]), strings.ReplaceAll(part[2], `\`, "")+part[3]
			if isScheme := part[0] == part[1]; isScheme {
				scheme = name
				c.Bearer = c.Bearer || scheme == "bearer"
				continue
			}
			switch scheme + " " + name {
			case "bearer resource_metadata":
				c.ResourceMetadata = value
			case "bearer scope":
				c.Scope = value
			case "bearer error":
				c.InsufficientScope = value == "insufficient_scope"
			}
		}
	}
	return c
}

// sendAuthorized sends a request, and sends it again if its token was refused and there is another.
func (c Client) sendAuthorized(ctx context.Context, method string, header http.Header, body []byte) (*Response, error) {
	renewer, renews := c.Authorizer.(Renewer)
	for earlier := 0; ; earlier++ {
		res, err := c.followRedirects(ctx, method, header, body)
		if err != nil || !renews || !res.refusesToken() {
			return res, err
		}
		again, err := renewer.Refused(ctx, TokenRefusal{challengeOf(res.http.Header), res.http.Request.Header.Get("Authorization"), earlier})
		if err == nil && (!again || earlier == MaxRefusals) {
			return res, nil
		}
		res.discard()
		if err != nil {
			return nil, credentialError(ctx, err)
		}
	}
}

func (r *Response) refusesToken() bool {
	return r.http.StatusCode == http.StatusUnauthorized || needsScope(r.http)
}

// needsScope reports whether a response asks for a token with more scope.
func needsScope(res *http.Response) bool {
	refused := res.StatusCode == http.StatusUnauthorized || res.StatusCode == http.StatusForbidden
	return refused && challengeOf(res.Header).InsufficientScope
}

// credentialError returns an Authorizer's error, unless the gateway itself gave up on the request meanwhile.
func credentialError(ctx context.Context, err error) error {
	if ctx.Err() != nil && AsError(context.Cause(ctx)) == nil {
		return Interrupted(ctx, false)
	}
	return err
}

// Challenge asks the upstream how to sign in, by sending a request without a token.
// It returns the zero value if the upstream accepts that request.
func (t *Transport) Challenge(ctx context.Context) (Challenge, error) {
	c := Client{Transport: t}
	header := c.headerFor(Session{Version: wire.LatestModern}, http.Header{mcp.HeaderMethod: {string(wire.Discover)}})
	header["Accept"], header["Content-Type"] = acceptEither, contentJSON
	header.Del("Authorization") // the config may set a fixed Authorization header for the operator, while callers sign in
	request := wire.NewRequest("0", wire.Discover, `{"_meta":`+ownMeta(wire.LatestModern)+`}`)
	res, err := c.followRedirects(ctx, http.MethodPost, header, request.Raw)
	if err != nil {
		return Challenge{}, err
	}
	res.discard()
	return challengeOf(res.http.Header), nil
}
