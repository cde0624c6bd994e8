package call

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/protocol/reason"
	"example.com/breakwater/internal/upstream"
)

// AccountPath is the page at which callers connect their own accounts.
const AccountPath = "/account"

// LinkOwner returns the digest that names a caller in a link to AccountPath. It grants nothing, and only lets the page turn other callers away.
func LinkOwner(caller session.Caller) string {
	sum := sha256.Sum256([]byte(caller))
	return hex.EncodeToString(sum[:6])
}

func (c Call) accountLink() string {
	return c.Client.Route.Base + AccountPath + "?" + url.Values{"connect": {c.Upstream.Name}, "for": {LinkOwner(c.Client.Caller.Name)}}.Encode()
}

// ConcernsOnlyCaller reports whether an error is about the caller's own account, and so says nothing about the upstream.
func (c Call) ConcernsOnlyCaller(e *upstream.Error) bool {
	return c.Upstream.PerCaller() && e.ConcernsCredential()
}

// diagnoseAccount describes an error for which ConcernsOnlyCaller is true. Only the caller can fix it, so there is no action for an operator.
func diagnoseAccount(c Call, e *upstream.Error) diagnosis {
	d := diagnosis{reason: e.Reason(), problem: c.Upstream.HideCredentials(e.Description)}
	needsSignIn := func(problem, verb string) diagnosis {
		link := c.accountLink()
		return diagnosis{reason: reason.NeedsSignIn, problem: problem, url: link, advice: "Ask the user to open " + link + " and " + verb + ". Then try again."}
	}
	switch {
	case e.Fault == upstream.NotConnected:
		return needsSignIn("takes each caller's own account, and this caller has not connected one", "connect it")
	case e.Fault == upstream.NeedsScope:
		return needsSignIn("needs more permissions than this caller has given", "connect it again")
	case e.Fault == upstream.Unauthorized, e.Fault == upstream.NoCredentials:
		return needsSignIn("no longer accepts this caller's account", "connect it again")
	case e.Fault == upstream.Forbidden:
		d.advice = "This caller's own account at the upstream does not allow this."
	case e.RetryAfter > 0:
		d = d.retryIn(min(e.RetryAfter, c.Upstream.MaxBackoff))
	default:
		d.advice = "Try again in a moment."
	}
	return d
}
