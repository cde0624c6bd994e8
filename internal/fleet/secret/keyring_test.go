package secret

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func ring(t *testing.T, keys string) Keyring {
	t.Helper()
	r, err := Parse(keys)
	require.NoError(t, err)
	return r
}

func TestFirstKeySealsAndAnyOpens(t *testing.T) {
	old, current := NewKey(), NewKey()
	sealed, err := ring(t, old).Seal("hunter2", "docs")
	require.NoError(t, err)
	require.True(t, Sealed(sealed))

	rotated := ring(t, current+", "+old)
	text, err := rotated.Open(sealed, "docs")
	require.NoError(t, err)
	require.Equal(t, "hunter2", text)

	resealed, err := rotated.Seal(text, "docs")
	require.NoError(t, err)
	for _, refused := range [][2]string{{resealed, "docs"}, {sealed, "other"}, {sealed[:len(sealed)-4], "docs"}, {prefix, "docs"}} {
		_, err = ring(t, old).Open(refused[0], refused[1])
		require.ErrorIs(t, err, ErrWrongKey)
	}
	_, err = Keyring{}.Seal("a", "b")
	require.ErrorIs(t, err, ErrNoKey)
}

func TestBadKeyIsNotQuoted(t *testing.T) {
	_, err := Parse(NewKey() + ",hunter2")
	require.ErrorContains(t, err, "key 2 is not 32 bytes")
	require.NotContains(t, err.Error(), "hunter2")
}
