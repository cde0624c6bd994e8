package bridge

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

// takeLock makes a server stop at once if another is running.
func (s *scripted) takeLock() {
	s.opener.use(Backend{Dial: func(ctx context.Context) (Conn, error) {
		if len(s.started) > 0 && !isClosed(s.latest().closed) {
			return nil, &failure{cause: "has stopped with exit status 1"}
		}
		return s.dial(ctx)
	}})
}

// listenAndLeave opens a GET stream, and hangs up.
func (s testSession) listenAndLeave() {
	ctx, hangUp := context.WithCancel(s.f.t.Context())
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/mcp", nil)
	r.Header.Set("Mcp-Session-Id", s.id)
	go s.f.ServeHTTP(httptest.NewRecorder(), r)
	synctest.Wait()
	hangUp()
	synctest.Wait()
}

func TestOnlyAClientThatHasLeftLosesTheLock(t *testing.T) {
	for name, row := range map[string]struct {
		initialize string
		use        func(testSession)
		givesWay   bool
	}{
		"it has closed its stream":  {clientInitialize, testSession.listenAndLeave, true},
		"it is listening":           {clientInitialize, func(s testSession) { s.listenAndLeave(); s.listen() }, false},
		"it has a call open":        {clientInitialize, func(s testSession) { s.listenAndLeave(); s.post(call(1)) }, false},
		"it has never had a stream": {clientInitialize, func(testSession) {}, false},
		"several clients share it":  {gatewayInitialize(canElicit), testSession.listenAndLeave, false},
	} {
		withScript(t, legacyScript, func(t *testing.T, f *scripted) {
			f.takeLock()
			holder := f.open(row.initialize)
			row.use(holder)
			second := f.initialize()
			require.Equal(t, row.givesWay, second.Header().Get("Mcp-Session-Id") != "", name)
			require.Equal(t, row.givesWay, holder.isClosed(), name)
		})
	}
}

func TestAServerWithoutALockKeepsTheSessionOfAClientThatHasLeft(t *testing.T) {
	withScript(t, legacyScript, func(t *testing.T, f *scripted) {
		away := f.open(clientInitialize)
		away.listenAndLeave()
		f.open(clientInitialize)
		f.takeLock() // the server now fails for a reason of its own
		require.Equal(t, http.StatusBadGateway, f.initialize().Code)
		require.False(t, away.isClosed())
	})
}
