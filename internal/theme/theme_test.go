package theme

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSourceIsTheHashThatBrowsersExpect(t *testing.T) {
	require.Equal(t, "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='", Source(""))
}
