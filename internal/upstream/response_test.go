package upstream

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/config"
)

// answering returns a client for a server that answers every request in the same way. header holds pairs.
func answering(t *testing.T, status int, body string, header ...string) Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return newClient(t, config.Connection{URL: server.URL, Headers: map[string]string{"Authorization": "Bearer top-secret"}})
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var compressed bytes.Buffer
	w, err := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return compressed.String()
}

func TestAnswerIsFoundHoweverItIsWrapped(t *testing.T) {
	const json, stream = "application/json", "text/event-stream"
	large := `{"jsonrpc":"2.0","id":1,"result":{"text":"` + strings.Repeat("x", 2*readAhead) + `"}}`
	for _, answer := range []string{result, large} {
		retyped := strings.Replace(answer, `"id":1`, `"id":"1"`, 1)
		for name, row := range map[string]struct{ contentType, encoding, body string }{
			"gzipped JSON":              {json, "gzip", gzipped(t, answer)},
			"a gzipped stream":          {stream, "GZIP", gzipped(t, "data: "+answer+"\n\n")},
			"a charset as the encoding": {json, "utf-8", answer},
			"a byte-order mark":         {json, "", "\uFEFF" + answer},
			"JSON labelled as a stream": {stream, "", "\n" + answer},
			"a stream labelled as text": {"text/plain", "", "event: message\ndata: " + answer + "\n\n"},
			"stray events":              {stream, "", "data: ping\n\nevent: hello\ndata: {}\n\ndata: " + answer + "\n\n"},
			"the id as a string":        {json, "", retyped},
			"the same on a stream":      {stream, "", "data: " + retyped + "\n\n"},
		} {
			got, err := post(t, answering(t, http.StatusOK, row.body, "Content-Type", row.contentType, "Content-Encoding", row.encoding), write)
			require.NoError(t, err, name)
			require.True(t, answer == string(got.Event.Data), "%s: %.80s", name, got.Event.Data) //nolint:testifylint // Equal would print megabytes
		}
	}
}

func TestErrorWithTheIDAsAStringAnswersTheRequest(t *testing.T) {
	_, err := post(t, answering(t, http.StatusBadRequest, `{"id":"1","error":{"code":-32602,"message":"no"}}`), write)
	require.True(t, AsError(err).Answers(write.ID))
}

func TestSizeLimitAppliesToWhatIsDecompressed(t *testing.T) {
	bomb := gzipped(t, `{"jsonrpc":"2.0","id":1,"result":{"text":"`) + strings.Repeat(gzipped(t, strings.Repeat("x", 1<<20)), 2*maxBuffered>>20)
	_, err := post(t, answering(t, http.StatusOK, bomb, "Content-Encoding", "gzip"), write)
	require.Equal(t, MessageTooLarge, AsError(err).Fault)
}

func TestBodyThatDoesNotDecompressMayHaveRun(t *testing.T) {
	_, err := post(t, answering(t, http.StatusOK, result, "Content-Encoding", "gzip"), write)
	require.True(t, AsError(err).MayHaveRun())
}

func TestBridgeSaysWhyItsServerFailed(t *testing.T) {
	const cause, shown = "has stopped after saying: top-secret is wrong", "has stopped after saying: "
	for name, client := range map[string]Client{
		"in a header": answering(t, http.StatusBadGateway, "", CauseHeader, url.PathEscape(cause)),
		"in an event": answering(t, http.StatusOK, "event: "+CauseEvent+"\ndata: "+cause+"\n\n"),
	} {
		_, err := post(t, client, write)
		require.Contains(t, AsError(err).Description, shown, name)
		require.NotContains(t, err.Error(), "top-secret", name)
		require.True(t, AsError(err).MayHaveRun(), name)
	}
}

func TestKeepAliveHeaderIsHonoured(t *testing.T) {
	client := answering(t, http.StatusOK, result, "Keep-Alive", "timeout=2")
	_, err := post(t, client, write)
	require.NoError(t, err)
	require.Equal(t, time.Second, client.idleLimit.Get())
}
