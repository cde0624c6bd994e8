package upstream

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

var retryAfters = map[string]time.Duration{
	"120": 2 * time.Minute, "0": 0, "": 0, "-5": 0, "1.5": 0, "soon": 0,
	"99999999999999999999":                       (1<<31 - 1) * time.Second,
	noon.Add(time.Hour).Format(http.TimeFormat):  time.Hour,
	noon.Add(-time.Hour).Format(http.TimeFormat): 0,
}

func TestRetryAfter(t *testing.T) {
	for header, want := range retryAfters {
		require.Equal(t, want, retryAfter(header, noon), header)
	}
}

func FuzzRetryAfter(f *testing.F) {
	for header := range retryAfters {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		require.GreaterOrEqual(t, retryAfter(header, noon), time.Duration(0))
	})
}
