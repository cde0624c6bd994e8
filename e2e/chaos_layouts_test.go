//go:build chaos

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

// A layout starts the servers of a run, and returns the keys that locate the upstreams "old" and "new".

// server is something that can be restarted.
type server interface {
	start()
	// stop stops listening, and gives the calls in flight the grace period to finish.
	stop(grace time.Duration)
}

func (s *chaosRun) addUpstream(modern bool) (url string) {
	u := newLedgerUpstream(s.t, s.ledger, modern)
	s.upstreams, s.servers = append(s.upstreams, u), append(s.servers, u)
	return "'http://" + u.address + "'"
}

func (s *chaosRun) direct() (legacy, modern string) {
	return "url: " + s.addUpstream(false), "url: " + s.addUpstream(true)
}

// withReplicas starts three pairs of a legacy and a modern server.
func (s *chaosRun) withReplicas() (legacy, modern string) {
	legacy, modern = s.direct()
	second, third := [2]string{s.addUpstream(false), s.addUpstream(true)}, [2]string{s.addUpstream(false), s.addUpstream(true)}
	const format = "%s, replicas: [%s, %s]"
	return fmt.Sprintf(format, legacy, second[0], third[0]), fmt.Sprintf(format, modern, second[1], third[1])
}

// typeScriptServer is testdata/node/ledger.js.
type typeScriptServer struct {
	t                  *testing.T
	address, ledgerURL string
	process            *testkit.Process
}

func (s *chaosRun) withTypeScriptServer() (legacy, modern string) {
	ts := &typeScriptServer{t: s.t, address: nettest.Reserve(s.t)}
	ledger := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		token, _ := io.ReadAll(r.Body)
		s.ledger.record(string(token), ts.address)
	}))
	s.t.Cleanup(ledger.Close)
	ts.ledgerURL = ledger.URL
	ts.start()
	s.servers = append(s.servers, ts)
	return "url: 'http://" + ts.address + "'", "url: " + s.addUpstream(true)
}

func (ts *typeScriptServer) start() {
	_, port, _ := strings.Cut(ts.address, ":")
	ts.process = node(ts.t, "ledger.js", port, ts.ledgerURL)
	nettest.Await(ts.t, ts.address)
}

func (ts *typeScriptServer) stop(time.Duration) {
	ts.process.Signal(syscall.SIGTERM)
	nettest.AwaitClosed(ts.t, ts.address)
}

// nginx is a real nginx in front of each upstream.
type nginx struct {
	t   *testing.T
	dir string
}

const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
  access_log access.log; client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  client_max_body_size 16m; proxy_http_version 1.1; proxy_buffering off;
  server { listen %s; location / { proxy_pass http://%s; } }
  server { listen %s; location / { proxy_pass http://%s; } }
}`

func (s *chaosRun) behindNginx() (legacy, modern string) {
	s.direct()
	s.nginx = &nginx{s.t, s.t.TempDir()}
	front, config := []string{nettest.Reserve(s.t), nettest.Reserve(s.t)}, filepath.Join(s.nginx.dir, "nginx.conf")
	require.NoError(s.t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, front[0], s.upstreams[0].address, front[1], s.upstreams[1].address), 0o600))
	testkit.Start(s.t, nil, "nginx", "-p", s.nginx.dir, "-e", "error.log", "-c", config)
	nettest.Await(s.t, front[1])
	return "url: 'http://" + front[0] + "'", "url: 'http://" + front[1] + "'"
}

// requests returns how many requests nginx has finished.
func (n *nginx) requests() int {
	log, err := os.ReadFile(filepath.Join(n.dir, "access.log"))
	require.NoError(n.t, err)
	return strings.Count(string(log), "\n")
}
