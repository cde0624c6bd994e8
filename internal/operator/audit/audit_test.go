package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/testkit"
)

type store struct {
	entries []Entry
	err     error
}

func (s *store) AppendAudit(_ context.Context, e Entry) error {
	if s.err == nil {
		s.entries = append(s.entries, e)
	}
	return s.err
}

func TestEntryHasItsOriginAndIsLogged(t *testing.T) {
	s, log := new(store), new(testkit.Output)
	trail := &Trail{Store: s, Log: log.Logger(), Now: time.Now}
	own := Entry{Actor: "eli", Email: "eli@example.com", Action: ClientRevoked, Detail: "a\nb" + strings.Repeat("é", 600)}
	trail.Record(WithOrigin(t.Context(), Origin{Address: "192.0.2.1"}), own)
	trail.Record(WithOrigin(t.Context(), Origin{Actor: "night-shift", Reason: "has left"}), own)
	var got []string
	for _, e := range s.entries {
		got = append(got, strings.Join([]string{e.Actor, e.Email, e.Address, e.Reason}, "|"))
		require.Equal(t, "a b"+strings.Repeat("é", MaxTextLength-3), e.Detail)
	}
	require.Equal(t, []string{"eli|eli@example.com|192.0.2.1|", "night-shift|||has left"}, got)
	require.Contains(t, log.String(), `actor=night-shift email="" address="" action=client.revoke`)
}

func TestLatestEntriesWaitForTheStore(t *testing.T) {
	s, log := &store{err: errors.New("away")}, new(testkit.Output)
	trail := &Trail{Store: s, Log: log.Logger(), Now: time.Now}
	for i := range maxUnsaved + 1 {
		trail.Record(t.Context(), Entry{Target: fmt.Sprint(i)})
	}
	trail.Flush(t.Context())
	require.Contains(t, log.String(), "only in this log")
	s.err = nil
	for range 2 {
		trail.Flush(t.Context())
	}
	require.Len(t, s.entries, maxUnsaved)
	require.Equal(t, "1", s.entries[0].Target)
}
