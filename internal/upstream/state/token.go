package state

import "time"

// Token is the state of an upstream's sign-in. It is zero if there is no sign-in.
// Its JSON form is stored, and holds no secret.
type Token struct {
	// Grant names the sign-in. It changes with a login, a logout or a token from outside, and not with a refresh.
	Grant string `json:"grant,omitempty"`
	// ReconnectAt is when the upstream is to be checked with that grant.
	ReconnectAt time.Time `json:"reconnect_at,omitzero"`

	// Held is set if there is an access token.
	Held bool `json:"held,omitempty"`
	// Serial rises with each new access token.
	Serial int64 `json:"serial,omitempty"`
	// ExpiresAt and RefreshAt are zero for never.
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	RefreshAt   time.Time `json:"refresh_at,omitzero"`
	Refreshable bool      `json:"refreshable,omitempty"`
	// RefreshFailures counts the refreshes in a row that failed, and RefreshError says why the last one failed.
	RefreshFailures int    `json:"refresh_failures,omitempty"`
	RefreshError    string `json:"refresh_error,omitempty"`

	// Refusal is why the issuer gives no more tokens for these Credentials, or "".
	Refusal     string `json:"refusal,omitempty"`
	Credentials string `json:"credentials,omitempty"`
	// Unusable marks an access token that is known to be expired or rejected.
	Unusable bool `json:"spent,omitempty"`
	// NoRefreshUntil is set when the upstream has rejected a new token too. Until then, a rejection is no reason to refresh.
	NoRefreshUntil time.Time `json:"futile_until,omitzero"`

	// Sealed holds the secrets, and Revision changes with every write.
	Sealed   string `json:"-"`
	Revision string `json:"-"`
	// Unreadable says why this instance cannot open Sealed, or is "".
	Unreadable string `json:"-"`
}

// Effective returns the token as it applies to an upstream whose settings have this fingerprint.
func (t Token) Effective(credentials string) Token {
	if t.Credentials != credentials {
		t.Refusal = ""
	}
	return t
}

// Renewable reports whether a new token can be obtained without a person.
func (t Token) Renewable() bool { return t.Refreshable && t.Refusal == "" }

// Dead reports whether there is neither a token that works nor a way to get one.
func (t Token) Dead() bool { return t.Unusable && t.Refusal != "" }

// TokenChange replaces a stored token.
type TokenChange struct {
	At time.Time
	// Token has the Revision that must still be the stored one.
	Token Token
	// Holder gives up its lease, if it has one.
	Holder string
	// Wake asks for a check.
	Wake bool
	// Event goes to the history and Error to the upstream's errors, if they are not nil.
	Event, Error *Event
}
