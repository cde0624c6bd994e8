package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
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

// metric returns the value of one series. name includes its labels, if it has any.
func metric(tb testing.TB, metrics, name string) float64 {
	tb.Helper()
	_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(tb, err, name)
	return value
}

// command runs the breakwater program to its end.
func command(t *testing.T, env []string, args ...string) (output string, code int) {
	t.Helper()
	process := breakwater.start(t, env, args...)
	code = process.Wait()
	return process.Output.String(), code
}

// awaitSummary waits until the summary of an upstream's verdict contains words.
func awaitSummary(t *testing.T, base, name, words string) {
	t.Helper()
	operator := apitest.NewOperator(t, base)
	testkit.Until(t, name+" is "+words, func() bool {
		return strings.Contains(operator.Do("GET /health/"+name).Get("health.summary").Str, words)
	})
}

func get(t *testing.T, url string, header ...string) *mcptest.Reply {
	t.Helper()
	return mcptest.NewClient(t, url).With(header...).Do(http.MethodGet, "")
}
