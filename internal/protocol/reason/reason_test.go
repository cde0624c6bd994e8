package reason

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Clients and stored events depend on these names.
func TestAllHasEachReasonOnceAndTheEventClassesFirst(t *testing.T) {
	classes := []Reason{"unreachable", "timeout", "upstream_error", "circuit_open", "rate_limited", "needs_reauth", "denied", "too_large", "misconfigured"}
	others := []Reason{"disabled", "auto_disabled", "quarantined", "unapproved", "session_reset", "overloaded", "needs_sign_in"}
	require.Equal(t, classes, EventClasses())
	require.Equal(t, slices.Concat(classes, others), All())
}

// During an outage a listing is answered from the catalogue, which must not happen for an upstream that an operator has blocked.
func TestOnlyAnUpstreamThatShouldBeAnsweringHasAnOutage(t *testing.T) {
	outages := slices.DeleteFunc(All(), func(r Reason) bool { return !r.IsOutage() })
	require.ElementsMatch(t, []Reason{Unreachable, Timeout, UpstreamError, CircuitOpen, RateLimited, NeedsReauth, AutoDisabled}, outages)
}
