package e2e

import (
	"fmt"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/apitest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "breakwater-e2e"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// program is a main package that is built when it is first needed.
type program func() (string, error)

var (
	breakwater      = newProgram("../cmd/breakwater")
	referenceServer = newProgram("github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
)

func newProgram(pkg string, flags ...string) program {
	return sync.OnceValues(func() (string, error) {
		dir, err := os.MkdirTemp(binDir, "")
		if err != nil {
			return "", err
		}
		binary := filepath.Join(dir, path.Base(pkg))
		args := append(append([]string{"build", "-buildvcs=false", "-o", binary}, flags...), pkg)
		build := exec.Command("go", args...) //nolint:noctx // the build outlives the test that asked for it first
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
		}
		return binary, nil
	})
}

func (p program) start(tb testing.TB, env []string, args ...string) *testkit.Process {
	tb.Helper()
	return testkit.Start(tb, env, p.path(tb), args...)
}

func (p program) path(tb testing.TB) string {
	tb.Helper()
	binary, err := p()
	require.NoError(tb, err)
	return binary
}

// startReference runs the Go SDK's conformance server.
// Unless it is stateless, it speaks only the legacy era.
func startReference(tb testing.TB, address string, stateless bool) *testkit.Process {
	tb.Helper()
	process := referenceServer.start(tb, nil, "-http", address, "-stateless="+strconv.FormatBool(stateless))
	nettest.Await(tb, address)
	return process
}

// These patterns find a program's address in its output: in a line for a person, and in the log of serve.
const (
	listeningLine = `listening on (\S+)\s`
	listeningLog  = `"msg":"listening","url":"([^"]+)"`
)

// instance is a running gateway.
type instance struct {
	*testkit.Process
	base string
}

// listening waits until `breakwater local` is ready.
func listening(process *testkit.Process) instance {
	return instance{process, process.Await(listeningLine)}
}

func serve(tb testing.TB, redis *redistest.Server, config string, env ...string) instance {
	tb.Helper()
	return breakwater.serve(tb, redis, config, env...)
}

func (p program) serve(tb testing.TB, redis *redistest.Server, config string, env ...string) instance {
	tb.Helper()
	process := p.start(tb, append([]string{
		"BREAKWATER_ADDR=127.0.0.1:0", "BREAKWATER_REDIS_URL=" + redis.URL, "BREAKWATER_REDIS_MODE=" + redis.Mode, "BREAKWATER_CONFIG=" + config,
	}, env...), "serve")
	return instance{process, process.Await(listeningLog)}
}

const noScheduler = "BREAKWATER_SCHEDULER=false"

// docsAt returns a config with the one upstream "docs".
func docsAt(url string) string { return fmt.Sprintf(`{"mcpServers":{"docs":{"url":%q}}}`, url) }

// fleet is two instances behind a load balancer that sends to them in turn.
type fleet struct {
	base string

	tb        testing.TB
	redis     *redistest.Server
	config    string
	env       []string
	instances atomic.Pointer[[2]instance]
}

func newFleet(tb testing.TB, config string) *fleet {
	tb.Helper()
	return newFleetAt(tb, "127.0.0.1:0", config)
}

// newFleetAt is newFleet with the load balancer's address, and with variables for the instances.
func newFleetAt(tb testing.TB, address, config string, env ...string) *fleet {
	tb.Helper()
	f := &fleet{tb: tb, redis: redistest.Start(tb), config: config, env: env}
	f.replaceAll()
	var turn atomic.Int64
	errorLog := log.New(testkit.NewOutput(tb, "the load balancer"), "", 0)
	balancer := httptest.NewUnstartedServer(nettest.Buffering(&httputil.ReverseProxy{FlushInterval: -1, ErrorLog: errorLog, Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(f.instances.Load()[turn.Add(1)%2].base)
		r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
	}}))
	_ = balancer.Listener.Close()
	balancer.Listener = nettest.Listen(tb, address)
	balancer.Start()
	tb.Cleanup(func() {
		balancer.CloseClientConnections()
		balancer.Close()
	})
	f.base = balancer.URL
	return f
}

// replaceAll kills the instances and starts new ones.
func (f *fleet) replaceAll() {
	if old := f.instances.Swap(&[2]instance{serve(f.tb, f.redis, f.config, f.env...), serve(f.tb, f.redis, f.config, f.env...)}); old != nil {
		old[0].Kill()
		old[1].Kill()
	}
}

// fixedProtocolFleet is a fleet whose upstream "docs" is the reference server, with its protocol set to version. The upstream has been listed.
func fixedProtocolFleet(t *testing.T, version string) *fleet {
	t.Helper()
	address := nettest.Reserve(t)
	startReference(t, address, version == mcptest.Modern)
	f := newFleet(t, fmt.Sprintf("max_tool_name: 64\nmcpServers: {docs: {url: 'http://%s', protocol: %s, bridge: always}}", address, version))
	testkit.Until(t, "the upstream is listed", func() bool { return apitest.NewOperator(t, f.base).OK("GET /health").Get("status").Str == "healthy" })
	return f
}

// metric returns the value of a metric that has no labels.
func metric(tb testing.TB, metrics, name string) float64 {
	tb.Helper()
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(tb, err, name)
	return value
}
