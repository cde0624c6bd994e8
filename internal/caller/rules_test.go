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
		i := issuer{JWT: config.JWT{GroupsClaim: claim, Groups: map[string]config.Rules{"a": config.Everything()}}}
		require.NotEmpty(t, i.rulesFor([]byte(claims)).Allow, claim)
		require.Empty(t, i.rulesFor([]byte(`{"groups":["a"]}`)).Allow, claim)
	}
}
