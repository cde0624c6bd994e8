package caller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
)

func TestMemberOfSeveralGroupsHasTheHighestRateOfThoseThatAllow(t *testing.T) {
	at := func(calls int, per time.Duration) config.Rules {
		rules := config.Everything()
		rules.Rate = config.Rate{Calls: calls, Per: per}
		return rules
	}
	require.Equal(t, "2/s", combine([]config.Rules{at(100, time.Minute), at(2, time.Second), {}, at(1, time.Hour)}).Rate.String())
	require.Zero(t, combine([]config.Rules{at(100, time.Minute), config.Everything(), at(1, time.Hour)}).Rate)
}

func TestGroupsClaimMayBeANameWithDotsOrAPath(t *testing.T) {
	for claim, claims := range map[string]string{
		"realm_access.roles": `{"realm_access":{"roles":["a"]}}`, "https://x.example/groups": `{"https://x.example/groups":["a"]}`, "scope": `{"scope":"b a"}`,
	} {
		groups := config.Groups{"a": config.Everything()}
		rules, err := PersonIn([]byte(claims), "issuer", claim, groups).rulesUnder(groups)
		require.NoError(t, err, claim)
		require.NotEmpty(t, rules.Allow, claim)
		_, err = PersonIn([]byte(`{"groups":["a"]}`), "issuer", claim, groups).rulesUnder(groups)
		require.ErrorIs(t, err, ErrNoGroup, claim)
	}
}
