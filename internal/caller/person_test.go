package caller

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
)

func TestPersonInThousandsOfGroupsKeepsThoseWithRules(t *testing.T) {
	groups := []string{"zz-staff"}
	for i := range 5000 {
		groups = append(groups, fmt.Sprint("group-", i))
	}
	claims, err := json.Marshal(map[string][]string{"groups": groups})
	require.NoError(t, err)
	p := PersonIn(claims, "issuer", "groups", config.Groups{"zz-staff": {}})
	require.Equal(t, "zz-staff", p.Groups[0])
	encoded, err := json.Marshal(p)
	require.NoError(t, err)
	require.Less(t, len(encoded), 1600)
}

func TestHighestRoleOfAPersonsGroupsCounts(t *testing.T) {
	groups := config.Groups{"a": {Role: config.RoleAdmin}, "b": {Role: config.RoleViewer}, "*": config.Everything()}
	for want, own := range map[config.Role][]string{config.RoleAdmin: {"a", "b"}, config.RoleViewer: {"b"}, "": {"c"}} {
		rules, err := Person{Groups: own}.rulesUnder(groups)
		require.NoError(t, err)
		require.Equal(t, want, rules.Role)
	}
}
