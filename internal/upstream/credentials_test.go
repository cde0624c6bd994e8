package upstream

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChallengeIsReadFromTheBearerSchemeAlone(t *testing.T) {
	for line, want := range map[string]Challenge{
		`Bearer`:                       {Bearer: true},
		`Basic realm="Bearer scope=x"`: {},
		`bearer scope="", Resource_Metadata=https://a/b`:                                                {Bearer: true, ResourceMetadata: "https://a/b"},
		`DPoP scope="d", Bearer realm="a, \"b\"",scope="x y" , error=insufficient_scope, Basic scope=z`: {Bearer: true, Scope: "x y", InsufficientScope: true},
	} {
		for _, name := range []string{"Www-Authenticate", "X-Amzn-Remapped-Www-Authenticate"} {
			require.Equal(t, want, challengeOf(http.Header{name: {line}}), line)
		}
	}
}
