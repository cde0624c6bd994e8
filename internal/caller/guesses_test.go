package caller

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyNewGuessesFromOneNetworkAreHeldBack(t *testing.T) {
	var guesses Guesses
	now := time.Now()
	admit := func(address, credential string) bool {
		from := func() netip.Addr { return netip.MustParseAddr(address) }
		return guesses.Admit(credential, func() time.Time { return now }, from, func() bool { return credential == "right" || credential == "unused" })
	}
	require.True(t, admit("2001:db8::1", "right"))
	for range 100 {
		require.True(t, admit("2001:db8::1", "stale"))
	}
	for i := range freeGuesses - 1 {
		require.True(t, admit(fmt.Sprint("2001:db8::", i), fmt.Sprint(i)))
	}
	for credential, want := range map[string]bool{"one more": false, "unused": false, "right": true, "stale": true, "bwa_sealed": true, "eyJ.a.b": true} {
		require.Equal(t, want, admit("2001:db8::ffff", credential), credential)
	}
	require.True(t, admit("2001:db8:1::1", "elsewhere"))
	now = now.Add(GuessEvery)
	require.Equal(t, []bool{true, true, false}, []bool{admit("2001:db8::1", "unused"), admit("2001:db8::1", "a"), admit("2001:db8::1", "b")})
}
